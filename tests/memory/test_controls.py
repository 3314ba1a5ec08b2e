from crew.memory.journal.controls import say
from crew.memory.journal.runs import find_run
from tests.support.teams import DONE


def test_a_message_is_stored_without_the_secret_of_a_subfolder(project):
    (project.work / "api").mkdir()
    (project.work / "api/.env").write_text("PAYMENTS_SECRET=pk4Hn8Ls0Bd3Yc6Fj5\n")
    project.solo([DONE])
    project.run()
    assert say(find_run("r"), "all", "Use pk4Hn8Ls0Bd3Yc6Fj5").text == "Use [secret]"
