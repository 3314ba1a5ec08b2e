import pytest

from crew.protocols.errors import CommandError
from crew.roles.commands.web_client.addresses import is_listed, is_public, parse


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "0.0.0.0", "10.1.2.3", "172.31.0.1", "192.168.1.1", "169.254.0.9", "100.64.0.1", "224.0.0.1"),
        *("255.255.255.255", "192.0.0.192", "198.18.0.1", "::", "::1", "fe80::1%eth0", "fd00::1", "fec0::1", "ff0e::1"),
        *("::ffff:127.0.0.1", "::ffff:8.8.8.8", "::10.0.0.1", "64:ff9b::10.0.0.1", "2002:a00:1::"),
    ],
)
def test_an_address_is_not_public(address):
    assert not is_public(address)


@pytest.mark.parametrize("address", ["8.8.8.8", "172.32.0.1", "100.128.0.1", "2606:4700::1", "64:ff9b::8.8.8.8"])
def test_an_address_is_public(address):
    assert is_public(address)


@pytest.mark.parametrize(
    "text",
    [
        *("", "file:///notes.txt", "ftp://a.example/", "git@a.example:b.git", "ext::sh", "--upload-pack=x", "http://"),
        *("http://0177.0.0.1/", "http://2130706433/", "http://0x7f.1/", "http://a.example:99999", "http://[::1"),
        *("http://me:secret@a.example/", "http://a..example/", "http://a,b.example/"),
    ],
)
def test_only_plain_web_addresses_are_taken(text):
    with pytest.raises(CommandError):
        parse(text)


def test_an_address_is_taken_as_models_write_it():
    assert str(parse(" <a.example/x y#top> ")) == "https://a.example/x%20y"
    assert parse("HTTP://Bücher.example").raw_host == "xn--bcher-kva.example"


@pytest.mark.parametrize(
    ("entry", "url", "listed"),
    [
        (" Wiki.Example ", "https://wiki.example:8443/", True),
        ("http://wiki.example:81/start", "http://wiki.example:81/", True),
        ("wiki.example:81", "http://wiki.example/", False),
        ("wiki.example", "http://wiki.example.other.example/", False),
        ("::1", "http://[::1]:81/", True),
        ("127.0.0.1", "http://localhost/", False),
        ("[", "http://localhost/", False),
    ],
)
def test_a_listed_host(entry, url, listed):
    assert is_listed(parse(url), [entry]) == listed
