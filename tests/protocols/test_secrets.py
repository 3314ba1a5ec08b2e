"""What counts as a secret, and how a file that was seen masked can be changed."""

import pytest

from crew.memory.env_file import secrets_in
from crew.protocols.errors import CommandError
from crew.protocols.secrets import Secrets
from crew.protocols.text import clip
from crew.roles.files.masked import MaskedText
from crew.runtime.drafts import Drafts

ONE, TWO = "pk4Hn8Ls0Bd3Yc6Fj5", "Zq7wRt2mVx91"


@pytest.mark.parametrize(
    "value", ["ollama", "test", "postgres", "configuration", "your-api-key-here", "${OTHER_KEY_2}", "./keys/a1.pem"]
)
def test_a_common_value_is_left_alone(value):
    assert Secrets([value]).scrub(f"a {value} b") == f"a {value} b"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("redis://:s3cret@h", "redis://:[secret]@h"),
        ("'amqp://u:p@ss-w0rd@h/a@b'", "'amqp://u:[secret]@h/a@b'"),
        ("https://ghp_0123456789abcdefghij@h/r", "https://[secret]@h/r"),
        ("postgres://postgres:postgres@h", None),
        ("f'postgres://{user}:{password}@h' mysql://u:$DB_PASS@h", None),
        ("http://h:8080?mail=ann@example.org ssh://git@h:22/r", None),
    ],
)
def test_a_password_in_a_url_is_masked_without_being_known(text, shown):
    assert Secrets([]).scrub(text) == (shown or text)


def test_an_env_file_gives_its_secrets():
    text = f'A=teal-4471\n# OLD_TOKEN={ONE}\nnot a line\nexport SECRET_KEY_BASE="{TWO}"\nU=a://b:c%40d12345@h\n'
    assert set(secrets_in(text.encode("utf-16"))) == {ONE, TWO, "c%40d12345", "c@d12345"}


def test_a_cut_leaves_no_telling_part_of_a_secret():
    for offset in range(45):
        shown = Secrets([ONE]).scrub(clip(f"{' ' * offset}{ONE}{' ' * 200}{ONE}{' ' * offset}", 120))
        assert not any(ONE[start : start + 4] in shown for start in range(len(ONE) - 3))
    drafts = Drafts(Secrets([ONE]))
    drafts.begin("c1")("text", f"It is {ONE[:9]}")
    assert drafts.changed() == {"c1": ("", "It is [secret]")}


FILE = f"[a]\nkey = {ONE}\n[b]\nkey = {TWO}\nuse = vault[secret]\nurl = db://u:hunter2@h\n"
SHOWN = Secrets([ONE, TWO]).scrub(FILE)


def test_values_stay_with_their_sections():
    masked = MaskedText(FILE, Secrets([ONE, TWO]))
    assert masked.rewritten(f"# top\n{SHOWN}# end\n") == f"# top\n{FILE}# end\n"
    assert masked.rewritten("[b]\nkey = [secret]\n[a]\nkey = [secret]\n#") == f"[b]\nkey = {TWO}\n[a]\nkey = {ONE}\n#"
    assert masked.edited("[secret]@h", "[secret]@g", str.replace) == FILE.replace("@h", "@g")
    assert masked.edited("e", "E", str.replace).count(ONE) == 1


@pytest.mark.parametrize(
    ("old", "new"),
    [("[a]", "copy = [secret]\n[a]"), ("[a]\nkey = [secret]", "[a]\nname = [secret]"), ("db://u:", ""), (ONE[:6], "x")],
)
def test_an_edit_cannot_copy_move_or_uncover_a_value(old, new):
    def replace(text, old, new):
        if old not in text:
            raise CommandError("`old` is not in the file.")
        return text.replace(old, new)

    with pytest.raises(CommandError):
        MaskedText(FILE, Secrets([ONE, TWO])).edited(old, new, replace)
