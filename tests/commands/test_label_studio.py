"""`querykit sync` against the real server, which `make test-studio` installs."""

import base64
import io
import os
import socket
import subprocess
import time
from pathlib import Path

import httpx
import pandas as pd
import pytest
from PIL import Image
from terminal import Terminal
from tickets import TRUTH

from querykit.campaign import FileCampaign, sync_label_studio
from querykit.campaign.connectors._studio_client import StudioClient

pytestmark = pytest.mark.studio
KEY, USER = "0123456789abcdef" * 2, "first@example.invalid"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if not (program := os.environ.get("LABEL_STUDIO")):
        pytest.skip("needs LABEL_STUDIO, the path of the server's program")
    # Its first start on a folder takes a minute.
    folder = Path(os.environ.get("LABEL_STUDIO_BASE_DATA_DIR") or tmp_path_factory.mktemp("studio"))
    quiet = {"COLLECT_ANALYTICS": "false", "LATEST_VERSION_CHECK": "false"}
    quiet |= {
        "SENTRY_DSN": "",
        "FRONTEND_SENTRY_DSN": "",
        "LABEL_STUDIO_BASE_DATA_DIR": str(folder),
    }
    flags = (
        f"start --no-browser --internal-host 127.0.0.1 -p {(port := free_port())} --username {USER}"
    )
    flags += f" --password long-enough --user-token {KEY} --enable-legacy-api-token"
    with (
        (log := tmp_path_factory.mktemp("log") / "server.txt").open("w") as out,
        subprocess.Popen(
            [program, *flags.split()], env=os.environ | quiet, stdout=out, stderr=out
        ) as process,
        httpx.Client(
            base_url=f"http://127.0.0.1:{port}",
            headers={"Authorization": f"Token {KEY}"},
            timeout=60,
        ) as client,
    ):
        try:
            for _ in range(600):
                assert process.poll() is None, log.read_text()
                try:
                    client.get("/health")
                    break
                except httpx.ConnectError:
                    time.sleep(1)
            yield client
        finally:
            process.kill()


class Studio:
    """The server as its users see it."""

    def __init__(self, client):
        self.client, self.url = client, str(client.base_url)

    def call(self, method, path, **request):
        response = self.client.request(method, f"/api/{path}", **request).raise_for_status()
        return response.content and response.json()

    def project(self):
        (only,) = self.call("GET", "projects/")["results"]
        return only

    def tasks(self):
        params = {"project": self.project()["id"], "fields": "all", "page_size": 1000}
        return sorted(self.call("GET", "tasks/", params=params)["tasks"], key=lambda t: t["id"])

    def body(self, label):
        value = {"choices": [label] if isinstance(label, str) else label}
        kind, value = ("textarea", label) if isinstance(label, dict) else ("choices", value)
        result = {"from_name": "label", "to_name": "item", "type": kind, "value": value}
        return {"result": [result] * (label not in (None, [])), "was_cancelled": label is None}

    def annotate(self, task, label, **more):
        return self.call("POST", f"tasks/{task['id']}/annotations/", json=self.body(label) | more)

    def edit(self, annotation, label):
        self.call("PATCH", f"annotations/{annotation['id']}/", json=self.body(label))


@pytest.fixture
def studio(server, monkeypatch):
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", KEY)
    studio = Studio(server)
    for project in studio.call("GET", "projects/")["results"]:
        studio.call("DELETE", f"projects/{project['id']}/")
    return studio


@pytest.fixture
def sync(run, studio, started):
    return lambda n=4: run(f"sync {started} --label-studio {studio.url} -n {n}")


def stored():
    return FileCampaign("tickets.querykit", refit=False)


def test_rounds_over_several_pages(sync, studio, here, monkeypatch):
    monkeypatch.setattr("querykit.campaign.connectors._studio_client.PAGE_SIZE", 5)
    assert "sent 10 tasks" in (printed := sync(10))
    for task in studio.tasks()[2:]:
        studio.annotate(task, TRUTH[task["data"]["row"]])
    assert "Fetched 8 answers and sent 8 tasks. 10 open" in sync(10)
    assert "Fetched 0 answers and sent 0 tasks" in sync(10)
    tasks, labels = studio.tasks(), stored().labels()
    assert labels.to_dict() == {t["data"]["row"]: TRUTH[t["data"]["row"]] for t in tasks[2:10]}
    assert (stored().status().labelers, len(tasks)) == ({USER: 8}, 18)
    guesses = {
        t["data"]["row"]: t["predictions"][0]["result"][0]["value"]["choices"][0]
        for t in tasks[10:]
    }
    assert guesses == stored().predictions()["label"][list(guesses)].to_dict()
    assert KEY not in printed
    assert not any(KEY.encode() in path.read_bytes() for path in here.iterdir())


def test_cancelled_edited_and_deleted_annotations(sync, studio):
    sync()
    first, second, third, _ = tasks = studio.tasks()
    a, b, c, _ = (task["data"]["row"] for task in tasks)
    skip, answer = studio.annotate(first, None), studio.annotate(second, "bug")
    deleted = studio.annotate(third, "other")
    sync(0)
    assert (stored().status().skipped, stored().labels().to_dict()) == ([a], {b: "bug", c: "other"})
    studio.edit(skip, "billing")
    studio.call("DELETE", f"annotations/{deleted['id']}/")
    for label in ("other", "bug"):
        studio.edit(answer, label)
        sync(0)
        assert stored().labels().to_dict() == {a: "billing", b: label, c: "other"}
    stored().withdraw(a, refit=False)
    stored().answer(b, "billing", refit=False)
    assert "Fetched 0" in sync(0)
    assert stored().labels().to_dict() == {b: "billing", c: "other"}


def test_two_people_make_a_conflict(sync, studio):
    sync(1)
    name = f"second{time.time_ns()}"
    other = studio.call(
        "POST", "users/", json={"email": f"{name}@example.invalid", "username": name}
    )
    studio.annotate(task := studio.tasks()[0], "bug")
    studio.annotate(task, "other", completed_by=other["id"])
    sync(0)
    assert stored().conflicts()[["by", "answer"]].to_numpy().tolist() == [
        [USER, "bug"],
        [other["email"], "other"],
    ]


def test_a_sync_that_dies_at_any_request_loses_and_doubles_nothing(studio, started, monkeypatch):
    class Killed(BaseException):
        pass

    send = StudioClient._send
    campaign = FileCampaign(started)

    def sync_dying_ever_later(n):
        for last in range(100):
            steps = iter(range(last))

            def dying(*args, steps=steps, **request):
                # Before a request, and after the server has acted on it.
                is_alive = next(steps, None) is not None
                response = is_alive and send(*args, **request)
                if next(steps, None) is None:
                    raise Killed
                return response

            monkeypatch.setattr(StudioClient, "_send", dying)
            try:
                return sync_label_studio(campaign, studio.url, n)
            except Killed:
                continue
        raise AssertionError

    sync_dying_ever_later(3)
    for task in studio.tasks()[:2]:
        studio.annotate(task, "bug")
    sync_dying_ever_later(3)
    rows = [task["data"]["row"] for task in studio.tasks()]
    assert (len(rows), rows[2:]) == (5, campaign.status().pending)
    assert campaign.history()["event"].value_counts().to_dict() == {"ask": 5, "answer": 2}


def test_lost_and_doubled_tasks_are_mended(sync, studio):
    sync(3)
    first, second, _ = before = studio.tasks()
    studio.call("DELETE", f"tasks/{first['id']}/")
    copy = {key: second[key] for key in ("data", "meta")}
    studio.call("POST", f"projects/{studio.project()['id']}/import", json=[copy])
    sync(3)
    assert sorted(t["data"]["row"] for t in studio.tasks()) == sorted(
        t["data"]["row"] for t in before
    )


def test_a_task_is_taken_back_if_its_row_was_labelled_elsewhere(sync, studio):
    sync(2)
    first, second = (task["data"]["row"] for task in studio.tasks())
    stored().answer(first, "bug", refit=False)
    sync(0)
    assert [task["data"]["row"] for task in studio.tasks()] == [second]


def test_odd_names_stay_text_and_classes_may_change(run, studio):
    classes = ['<b x="1">&amp;', "$text", "a'b"]
    texts = ["<script>alert(1)</script>", "https://example.invalid/a.txt", "a\x00b", "$text"]
    pd.DataFrame({"text": texts}).to_json("a.jsonl", orient="records", lines=True)
    campaign = FileCampaign("a.jsonl", classes=classes, features="tfidf")
    sync_label_studio(campaign, studio.url)
    choices = studio.project()["parsed_label_config"]["label"]["labels"]
    assert choices == [classes[0], "\uff04text", "a'b"]
    tasks = sorted(studio.tasks(), key=lambda task: task["data"]["row"])
    assert [task["data"]["text"] for task in tasks] == [*texts[:2], r"a\x00b", "$text"]
    for task, choice in zip(tasks, choices, strict=False):
        studio.annotate(task, choice)
    campaign.rename_class("a'b", "c")
    studio.annotate(tasks[3], "unheard of")
    assert "task" in run(f"sync a.querykit --label-studio {studio.url}/projects/1/data")
    assert campaign.labels().to_dict() == {0: classes[0], 1: "$text", 2: "c"}
    assert "c" in studio.project()["parsed_label_config"]["label"]["labels"]


def test_photos_travel_inside_their_tasks(run, studio):
    from sklearn.dummy import DummyClassifier

    import querykit as qk

    run("sample photos")
    own = qk.ActiveLearner(DummyClassifier(), qk.RandomQuery())
    campaign = FileCampaign("photos", classes=["flower", "lake"], learner=own)
    sync_label_studio(campaign, studio.url, 1)
    (task,) = studio.tasks()
    sent = Image.open(io.BytesIO(base64.b64decode(task["data"]["image"].partition(",")[2])))
    with Image.open(Path("photos", task["data"]["row"])) as photo:
        assert sent.size == photo.size
    studio.annotate(task, "lake")
    assert sync_label_studio(campaign, studio.url, 0).n_fetched == 1


def test_a_personal_access_token_works_too(sync, studio, monkeypatch):
    settings = {"api_tokens_enabled": True, "legacy_api_tokens_enabled": True}
    studio.call("POST", "jwt/settings", json=settings)
    for old in studio.call("GET", "token/"):
        studio.call("POST", "token/blacklist/", json={"refresh": old["token"]})
    token = studio.call("POST", "token/")["token"]
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", token)
    assert "sent 4 tasks" in sync()
    client = StudioClient(studio.url, token)
    client._authorization = "Bearer has.since.expired"
    assert client.call("GET", "projects/")["count"] == 1
    client.close()


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("wrong-key", "refuses the key"),
        ("a.wrong.token", "refuses the key"),
        ("", "not set"),
        ("wrong\nkey", "no token"),
    ],
)
def test_a_wrong_key_is_named_but_not_shown(refused, studio, started, monkeypatch, key, message):
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", key)
    line = refused(f"sync {started} --label-studio {studio.url}")
    assert message in line
    assert "wrong" not in line
    assert stored().history().empty


def test_a_server_that_is_down_or_misnamed_asks_nothing(refused, studio, started):
    command = f"sync {started} --watch --label-studio "
    assert "Cannot reach" in refused(f"{command}http://127.0.0.1:{free_port()}")
    assert "Check the address" in refused(f"{command}{studio.url}/elsewhere")
    assert "must look like" in refused(command + studio.url.removeprefix("http://"))
    assert stored().history().empty


def test_watching_goes_on_until_it_is_killed(studio, started):
    with Terminal(f"sync {started} --label-studio {studio.url} -n 2 --watch") as terminal:
        terminal.wait_for("sent 2 tasks")
        studio.annotate(studio.tasks()[0], "bug")
        terminal.wait_for("Fetched 1 answer and sent 1 task")
    assert stored().labels().tolist() == ["bug"]


def test_an_audit_and_a_review_go_out_without_guesses(sync, studio):
    stored().answer(list(TRUTH)[:40], ["other", *list(TRUTH.values())[1:40]])
    sync(2)
    assert "sent 6 tasks. 8 open" in sync("6 --audit")
    assert "sent 3 tasks. 11 open" in sync("3 --review")
    assert "sent 0 tasks" in sync("3 --review")
    assert [bool(task["predictions"]) for task in studio.tasks()] == [True] * 2 + [False] * 9
    for task in studio.tasks()[2:]:
        studio.annotate(task, TRUTH[task["data"]["row"]])
    assert "Fetched 9 answers" in sync(0)
    status = (campaign := stored()).status()
    assert (status.n_audited, len(status.pending), status.conflicts) == (6, 2, [])
    assert len(campaign.learner.y_training) == 40
    reviewed = [task["data"]["row"] for task in studio.tasks()[8:]]
    assert campaign.labels()[reviewed].tolist() == [TRUTH[id_] for id_ in reviewed]


def test_numbers_go_out_and_come_back(run, studio):
    pd.DataFrame({"size": range(20, 60), "floor": [1, 2] * 20}).to_csv("flats.csv", index=False)
    campaign = FileCampaign("flats.csv", task="regress")
    sync_label_studio(campaign, studio.url, 7)
    assert studio.project()["parsed_label_config"]["label"]["type"] == "TextArea"
    rows = [int(task["data"]["row"]) for task in studio.tasks()]
    answers = [*({"text": [text]} for text in ["1,234", "283.25", "0", " -1", "3,5"]), None, []]
    unclear, *_ = (studio.annotate(*pair) for pair in zip(studio.tasks(), answers, strict=True))
    printed = run(f"sync flats.querykit --label-studio {studio.url} -n 2")
    assert "Write 1,2340 or 1234.\n" in printed
    assert "it has 0 numbers" in printed
    assert campaign.labels().to_dict() == dict(zip(rows[1:5], [283.25, 0, -1, 3.5], strict=True))
    assert campaign.status().skipped == [rows[5]]
    predicted = campaign.predictions()["label"]
    for task in (new := studio.tasks()[7:]):
        guess = float(task["data"]["hint"].split()[-1].rstrip("."))
        assert guess == pytest.approx(predicted[int(task["data"]["row"])], abs=1)
    assert len(new) == 2
    studio.edit(unclear, {"text": ["1234"]})
    assert sync_label_studio(campaign, studio.url, 12, purpose="audit").n_fetched == 1
    assert campaign.labels()[rows[0]] == 1234
    for task in studio.tasks()[9:]:
        assert task["data"]["hint"] == "Type a number."
        studio.annotate(task, {"text": ["5"]})
    assert sync_label_studio(campaign, studio.url, 0).n_fetched == 12
    assert campaign.status().model_mae.value > 0


def test_several_labels_and_none_of_them_go_out_and_come_back(run, studio):
    none, classes = "(none of them)", ["bug", "a; b", "$5"]
    campaign = FileCampaign("tickets.csv", task="multilabel", classes=classes, features="tfidf")
    sync_label_studio(campaign, studio.url, 7)
    project, tasks = studio.project(), studio.tasks()
    assert 'choice="multiple"' in project["label_config"]
    assert project["parsed_label_config"]["label"]["labels"] == ["bug", "a; b", "\uff045", none]
    rows = [task["data"]["row"] for task in tasks]
    answers = [["bug", none], ["bug", "\uff045"], [none], ["a; b", "bug"], ["bug"], None, []]
    mixed, *_ = [studio.annotate(*pair) for pair in zip(tasks, answers, strict=True)]
    printed = run(f"sync tickets.querykit --label-studio {studio.url} -n 3")
    assert printed.count("either classes or (none of them)") == 2
    sets = [{"bug", "$5"}, set(), {"a; b", "bug"}, {"bug"}]
    assert campaign.labels().to_dict() == dict(zip(rows[1:5], sets, strict=True))
    assert campaign.status().skipped == [rows[5]]
    predicted = campaign.predictions()["label"]
    for task in (new := studio.tasks()[7:]):
        ticked = task["predictions"][0]["result"][0]["value"]["choices"]
        assert {name.replace("\uff04", "$") for name in ticked} == predicted[task["data"]["row"]]
    assert len(new) == 3
    campaign.rename_class("bug", "fault")
    studio.edit(mixed, ["bug"])
    assert sync_label_studio(campaign, studio.url, 0).n_fetched == 1
    assert campaign.labels()[rows[:2]].tolist() == [{"fault"}, {"fault", "$5"}]
