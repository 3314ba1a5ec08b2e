"""A resume can change a run's models, and the change lasts."""

from crew.protocols.events import ModelsChanged
from tests.support.model_server import Say, error
from tests.support.teams import DONE, write

NO_CREDIT = error(429, "No credit.", "insufficient_quota")


def test_a_files_models_last_for_later_resumes_and_the_rest_of_the_file_is_not_taken(project, server):
    project.solo([write("a.txt"), NO_CREDIT, NO_CREDIT, DONE])
    assert project.run().status == "stopped"
    project.team("manager researcher", model={"name": "newer", "max_output_tokens": 321}, check="false")
    assert project.resume(file=project.file).status == "stopped"
    project.file.unlink()
    assert project.resume().status == "done"
    assert [(seen.body["model"], seen.limit) for seen in server.requests[2:]] == [("newer", 321)] * 2
    assert sum(isinstance(event, ModelsChanged) for event in project.events()) == 1


def test_one_models_own_fields_do_not_reach_the_next_under_the_same_entry(project, server):
    thought = Say(calls=write("a.txt").calls, fields={"reasoning_content": "Sealed."})
    project.solo([thought, NO_CREDIT, DONE], models={"other": server.model | {"name": "other-model"}})
    assert project.run().status == "stopped"
    assert project.resume(model="other").status == "done"
    _, before, after = server.requests
    assert "Sealed." in str(before.body) and "Sealed." not in str(after.body)
    assert after.body["model"] == "other-model"
