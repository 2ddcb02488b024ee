"""Keep a project in Label Studio supplied with a campaign's questions, and fetch its answers.

Each task carries the check code of its question. A sync works out what is left to do from the
tasks and the campaign's log alone, so it can be repeated or killed at any point.
"""

import base64
import os
import secrets
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.sax.saxutils import quoteattr

from querykit._inputs.errors import logger
from querykit._inputs.params import is_count
from querykit.campaign._answers import Answer, events_for
from querykit.campaign._campaign import Campaign
from querykit.campaign._choosing import check_purpose
from querykit.campaign._classes import Classes
from querykit.campaign._file import CLASSIFY, MULTILABEL, REGRESS, TRAIN
from querykit.campaign._import import is_outdated
from querykit.campaign._values import answer_text, read_typed
from querykit.campaign.connectors._csv import text_of
from querykit.campaign.connectors._studio_client import StudioClient
from querykit.datasets._cells import printable
from querykit.datasets._photos import as_jpeg, thumbnail
from querykit.learners import Question

_SOURCE, _MODEL = "Label Studio", "querykit"
_PHOTO_SIDE, _TASKS_A_REQUEST, _MOST_LISTED = 800, 25, 12
#: Of a task and of its annotations, so that the photos are not sent back.
_FIELDS = "id,meta,annotations,drafts,updated_at,completed_by,result,was_cancelled"
#: A choice of its own, since a task with nothing ticked may have been sent off by mistake.
_NONE = "(none of them)"


@dataclass(frozen=True)
class Synced:
    """What :func:`sync_label_studio` did.

    Attributes
    ----------
    url : str
        The project's page.
    n_fetched, n_sent, n_open : int
        The new answers and skips, the new tasks, and the tasks that now await an answer.
    """

    url: str
    n_fetched: int
    n_sent: int
    n_open: int


def sync_label_studio(
    campaign: Campaign,
    url: str,
    n: int = 50,
    *,
    purpose: str = TRAIN,
    key: str | None = None,
    show: Any = None,
) -> Synced:
    """Store the answers from Label Studio, retrain, and top its open tasks up to `n`.

    The first call creates the project. See :doc:`/label_studio`.

    Parameters
    ----------
    campaign : Campaign
        It needs the classes to offer, unless its answers are numbers.
    url : str
        The server, such as "http://localhost:8080".
    n : int, default=50
    purpose : {"train", "audit", "review"}, default="train"
        What the `n` tasks are for, as in :meth:`~querykit.Campaign.ask`. Answers of every kind are
        fetched.
    key : str, optional
        A personal access token or a legacy token. The default is the environment variable
        ``LABEL_STUDIO_API_KEY``. It is never stored.
    show : optional
        What the labeller sees, as in :meth:`~querykit.Campaign.export_file`.
    """
    if not (is_count(n) or n == 0):
        raise ValueError(f"n must be a number of tasks, not {n!r}.")
    check_purpose(purpose, {})
    campaign._refuse_bits(_SOURCE)
    log = campaign._log
    with campaign._open() as file:
        classes = campaign._classes(file)
    _check_choices(classes)
    key = os.environ.get("LABEL_STUDIO_API_KEY", "") if key is None else key
    with closing(StudioClient(url, key)) as studio:
        project = _project(studio, campaign, classes)
        tasks = _own_tasks(studio, project, campaign)
        answers = list(_answers(studio, tasks, campaign, classes))
        with campaign._open(write=True) as file:
            current = [each for each in answers if _is_current(campaign, each)]
            file.append(events := events_for(campaign.learner, log, current))
        # Asked by a sync that was killed before it sent them, or deleted in Label Studio.
        sent = {task["meta"]["check"] for task in tasks}
        unsent = {row: code for row, code in log.open_codes.items() if code not in sent}
        rows = [row for row, code in unsent.items() if log.checks[code].event.source == _SOURCE]
        codes = [task["meta"]["check"] for task in tasks if not task["annotations"]]
        n_open, codes = len(codes), codes + [unsent[row] for row in rows]
        n_due = n - sum((log.checks[code].event.purpose or TRAIN) == purpose for code in codes)
        if n_due > 0:
            rows += campaign._ask(n_due, {}, source=_SOURCE, purpose=purpose)
        elif rows:
            campaign.refit()
        for start in range(0, len(rows), _TASKS_A_REQUEST):
            new = _tasks(campaign, rows[start : start + _TASKS_A_REQUEST], show)
            studio.call("POST", f"projects/{project}/import", json=new)
    return Synced(f"{studio.url}/projects/{project}", len(events), len(rows), n_open + len(rows))


def _check_choices(classes: Classes) -> None:
    if classes.task == CLASSIFY and len(classes.labels) < 2:
        raise ValueError("Label Studio needs at least two classes to offer. Add them first.")
    if classes.task == MULTILABEL and not classes.labels:
        raise ValueError("Label Studio needs classes to offer. Add them first.")
    if classes.task == MULTILABEL and _NONE in classes.labels:
        raise ValueError(
            f"In Label Studio, {_NONE!r} says that no class applies. Rename that class."
        )


def _project(studio: StudioClient, campaign: Campaign, classes: Classes) -> Any:
    """Return the project's number. Until that is stored, a mark in its description tells it."""
    with campaign._open(write=True) as file:
        stored = file.get("label_studio") or {"mark": f"querykit-{secrets.token_hex(8)}"}
        file.set("label_studio", stored)
    mark, config = stored["mark"], _config(classes, has_photos=bool(campaign._photos([0])))
    projects = list(studio.pages("projects/", "results", include="id,description,created_at"))
    # The time tells it from a project of the same number on another server.
    known = [p for p in projects if [p["id"], p["created_at"]] == stored.get("project")]
    found = known or [each for each in projects if mark in (each["description"] or "")]
    if found:
        project = min(found, key=lambda each: each["id"])
        # Changes that an admin has made to the layout stay until the classes change.
        if stored.get("config") != config:
            studio.call("PATCH", f"projects/{project['id']}/", json={"label_config": config})
    else:
        settings = {"description": f"Filled by querykit sync ({mark}).", "label_config": config}
        settings |= {"title": printable(campaign._log.path.stem)[:50].ljust(3, "_")}
        project = studio.call("POST", "projects/", json=settings | {"model_version": _MODEL})
    with campaign._open(write=True) as file:
        identity = [project["id"], project["created_at"]]
        file.set("label_studio", {"mark": mark, "project": identity, "config": config})
    return project["id"]


def _choice(label: Any) -> str:
    # In a labelling config, "$" starts the name of a variable.
    return printable(str(label)).replace("$", "\uff04")


def _config(classes: Classes, *, has_photos: bool) -> str:
    shown = (
        '<Image name="item" value="$image"/>' if has_photos else '<Text name="item" value="$text"/>'
    )
    if classes.task == REGRESS:
        # Label Studio's own Number field rewrites what is typed: -3.25 as 3.25, and 10.05 as 105.
        return (
            f'<View>{shown}<Header value="$hint"/><TextArea name="label" toName="item" rows="1" '
            'maxSubmissions="1" editable="true" required="true" placeholder="3.5 or 3,5"/></View>'
        )
    is_several = classes.task == MULTILABEL
    names = [*classes.labels, *[_NONE] * is_several]
    choices = [f"<Choice value={quoteattr(_choice(name))}/>" for name in names]
    # Label Studio refuses to drop a choice that an annotation uses.
    choices += [
        f'<Choice value={quoteattr(_choice(old))} style="display: none"/>'
        for old in classes.renamed
        if old not in names
    ]
    search = '<Filter name="filter" toName="label" minlength="1" placeholder="Find a class"/>'
    kind = "multiple" if is_several else "single"
    return (
        f"<View>{shown}{search * (len(choices) > _MOST_LISTED)}"
        f'<Choices name="label" toName="item" choice="{kind}" required="true" showInline="true">'
        f"{''.join(choices)}</Choices></View>"
    )


def _own_tasks(studio: StudioClient, project: int, campaign: Campaign) -> list[Any]:
    """Return the campaign's tasks, and delete the open ones that no longer await an answer."""
    wanted = {"project": project, "fields": "all", "include": _FIELDS}
    listed = {task["id"]: task for task in studio.pages("tasks/", "tasks", **wanted)}
    with campaign._open():
        log = campaign._log
    known, awaited = log.checks, set(log.open_codes.values())
    tasks, seen, n_foreign = [], set(), 0
    for task in sorted(listed.values(), key=lambda task: (not task["annotations"], task["id"])):
        if (code := (task.get("meta") or {}).get("check")) not in known:
            n_foreign += bool(task["annotations"])
        elif (code in seen or code not in awaited) and not (
            task["annotations"] or task.get("drafts")
        ):
            # Two syncs at once leave copies, and a row may be released or labelled elsewhere.
            studio.call("DELETE", f"tasks/{task['id']}/")
        else:
            tasks.append(task)
            seen.add(code)
    if n_foreign:
        logger.warning(
            "%d answered tasks in Label Studio were not sent from this campaign file, and are "
            "passed over. Sync them with the copy of the file that sent them.",
            n_foreign,
        )
    return tasks


def _answers(
    studio: StudioClient, tasks: list[Any], campaign: Campaign, classes: Classes
) -> Iterator[Answer]:
    """Yield each person's last word on each question, in the order in which they gave them."""
    labels = {_choice(name): label for name, label in (classes.renamed | classes.labels).items()}
    pairs = [(each, task) for task in tasks for each in task["annotations"]]
    latest: dict[tuple[Question, str], Answer] = {}
    for annotation, task in sorted(pairs, key=lambda pair: pair[0]["updated_at"]):
        person, code = studio.name_of(annotation["completed_by"]), task["meta"]["check"]
        results = [each for each in annotation["result"] or () if each.get("from_name") == "label"]
        try:
            values = [each["value"] for each in results]
            value = None if annotation["was_cancelled"] else _answer_in(values, classes, labels)
        except ValueError as error:
            logger.warning("The answer to task %s is passed over: %s", task["id"], error)
            continue
        question = campaign._log.by_code[code]
        settles = campaign._log.reviews.get(question.index) == code
        latest.pop((question, person), None)
        # With the time, an edit back to an earlier class is told from that earlier answer.
        origin = f"{_SOURCE}, task {task['id']}, {annotation['updated_at']}"
        latest[question, person] = Answer(question, value, person, origin, code, settles)
    yield from latest.values()


def _answer_in(values: list[Any], classes: Classes, labels: dict[str, Any]) -> Any:
    """Return what an annotation says. `labels` has the class of each choice."""
    if classes.task == REGRESS:
        numbers = [text for each in values for text in each.get("text", ())]
        if len(numbers) != 1:
            raise ValueError(f"it has {len(numbers)} numbers. Enter one there.")
        return read_typed(str(numbers[0]), classes)
    chosen = [name for each in values for name in each.get("choices", ())]
    if classes.task == CLASSIFY and len(chosen) != 1:
        raise ValueError(f"it has {len(chosen)} classes. Choose one there.")
    if classes.task == MULTILABEL and chosen == [_NONE]:
        return frozenset()
    if classes.task == MULTILABEL and (not chosen or _NONE in chosen):
        raise ValueError(f"it needs either classes or {_NONE}. Choose one of the two there.")
    found = [labels[name] if name in labels else classes.from_text(name) for name in chosen]
    return found[0] if classes.task == CLASSIFY else frozenset(found)


def _is_current(campaign: Campaign, answer: Answer) -> bool:
    """Tell an answer that no earlier sync has stored, and so nobody can have overruled."""
    if answer.value is None:
        return not is_outdated(campaign._log, answer)
    own = [e for e in campaign._log.given.get(answer.question, ()) if e.person == answer.person]
    return all(each.source != answer.source for each in own)


def _tasks(campaign: Campaign, rows: list[int], show: Any) -> list[dict[str, Any]]:
    log, photos, shown = campaign._log, campaign._photos(rows), campaign._shown(rows, show)
    tasks, codes = [], log.open_codes
    guesses = campaign._guesses(rows) if log.task == CLASSIFY else campaign._suggestions(rows)
    for at, (row, guess) in enumerate(zip(rows, guesses, strict=True)):
        data = {"row": str(log.pool.id_of(row))}
        if photos:
            # Inside the task, so that the server needs no access to the folder.
            jpeg = as_jpeg(thumbnail(Path(photos[at]), _PHOTO_SIDE, _PHOTO_SIDE))
            data["image"] = "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()
        else:
            lines = [f"{name}: " * (len(shown) > 1) + text_of(cells[at]) for name, cells in shown]
            data["text"] = printable("\n".join(lines), keep="\n\r\t")
        predictions = []
        if log.task == REGRESS:
            hint = "" if guess is None else f" The model suggests {answer_text(guess, REGRESS)}."
            data["hint"] = f"Type a number.{hint}"
        elif guess and log.task == MULTILABEL:
            # "None of them" is not ticked beforehand, since it would stay beside an added class.
            predictions = [_prediction(sorted(guess))]
        elif guess:
            label, share = next(iter(guess.items()))
            predictions = [_prediction([label]) | {"score": share}]
        tasks.append({"data": data, "meta": {"check": codes[row]}, "predictions": predictions})
    return tasks


def _prediction(labels: list[Any]) -> dict[str, Any]:
    value = {"choices": list(map(_choice, labels))}
    result = {"from_name": "label", "to_name": "item", "type": "choices", "value": value}
    return {"model_version": _MODEL, "result": [result]}
