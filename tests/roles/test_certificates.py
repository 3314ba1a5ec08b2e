from crew.roles.certificates import tls_context


def test_certificates_are_read_again_only_when_their_store_is_another(tmp_path, monkeypatch):
    contexts = []
    for name in ("one", "one", "other"):
        (tmp_path / name).mkdir(exist_ok=True)
        monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path / name))
        contexts.append(tls_context())
    assert contexts[0] is contexts[1] is not contexts[2]
