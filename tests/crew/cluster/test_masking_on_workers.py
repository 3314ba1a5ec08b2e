"""A worker is sent no secrets, yet its file commands keep them."""

from tests.crew.runtime.test_masking import change_the_env_file


def test_an_env_file_is_seen_masked_and_keeps_its_values(project, server, cluster):
    change_the_env_file(project, server, scheduler=cluster.address)
