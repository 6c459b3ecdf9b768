import json

import pytest

from classifier.learning.label_descriptions import described_text
from schemas.errors import UserError
from trainer.day_one.label_list import read_label_list

LISTED = {"Billing::Refund": "money back, in full", "Café": ""}
FILES = {
    "plain.txt": "Billing::Refund: money back, in full\n\n Café \nCAFÉ\n",
    "tabs": "Billing::Refund\tmoney back, in full\r\nCafé\r\n",
    "header.csv": 'Description,Label\n"money back, in full",Billing::Refund\n,Café\n',
    "field.csv": "queue;description\nBilling::Refund;money back, in full\nCafé;\n",
    "bare.csv": 'Billing::Refund,"money back, in full"\nCafé\n',
    "object.json": json.dumps(LISTED),
    "rows.jsonl": "\n".join(json.dumps({"name": n, "description": d}) for n, d in LISTED.items()),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", FILES)
def test_every_form_gives_the_same_list(tmp_path, name, encoding):
    (tmp_path / name).write_bytes(FILES[name].encode(encoding))
    assert read_label_list(tmp_path / name, "queue") == LISTED


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "", "it names 0"),
        ("a.txt", "billing\n", "it names 1"),
        ("a.txt", "\n".join(map(str, range(1001))), "it names 1,001"),
        ("a.txt", "type: bug\ntype: task\n", "describes 'type' twice"),
        ("a.txt", "a" * 300 + "\nb", "300 characters"),
        ("a.json", '["a", ', "Cannot read"),
        ("a.jsonl", '{"title": "a"}', "needs a column named label"),
    ],
    ids=range(7),
)
def test_a_bad_list_is_refused_with_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=message):
        read_label_list(tmp_path / name, "queue")


@pytest.mark.parametrize("name", ["lost_card", "LostCard", "lost-card", "Lost::Card"])
def test_a_name_is_read_as_words(name):
    text, body = described_text(name, "or stolen", inputs=2)
    assert (text.lower(), body) == ("lost card: or stolen", "")


@pytest.mark.parametrize("title", ["Our queues", "# Exported: 2027-01-02\n# By: a lead", "sep=,"])
def test_a_title_above_the_header_is_no_label(tmp_path, title):
    path = tmp_path / "labels.csv"
    path.write_text(f"{title}\nname,description\nbilling,Fees\nlogin,Passwords\n")
    assert read_label_list(path, "queue") == {"billing": "Fees", "login": "Passwords"}


@pytest.mark.parametrize("suffix", [".txt", ".csv", ".tsv"])
@pytest.mark.parametrize(
    "title",
    [
        "label",
        "Queue",
        "# Our queues\n",
        "Acme\n====",
        "sep=,",
        "Our queues\nlabel",
        "Acme support\nMade on 2 January\n\nName",
        "Acme\n\nqueue",
    ],
)
def test_a_title_above_one_column_is_no_label(tmp_path, title, suffix):
    path = tmp_path / f"labels{suffix}"
    path.write_text(f"{title}\nbilling\nlogin\nbug\n")
    assert list(read_label_list(path, "queue")) == ["billing", "login", "bug"]


@pytest.mark.parametrize(
    ("content", "why"),
    [
        ("Acme\n\nBilling\nLogin", "line 1: 'Acme' could be a title, as an empty line"),
        ("Acme\nBilling: fees\nLogin: passwords", "it alone has no description"),
        ("We have:\n- Billing\n- Login", "it ends with a colon"),
        ("Shipping labels\nBilling\nLogin", "it reads like one"),
        ("Acme support\nbilling\nlogin", "capitals and spaces"),
        ("Parcel\nLabel\nTracking", "line 2: 'Label' could be a header"),
    ],
)
def test_a_line_that_may_be_a_title_is_refused_until_a_header_settles_it(tmp_path, content, why):
    path = tmp_path / "labels.txt"
    path.write_text(content)
    with pytest.raises(UserError, match=why):
        read_label_list(path, "queue")
    path.write_text(f"label\n{content}")
    assert len(read_label_list(path, "queue")) == 3


@pytest.mark.parametrize(
    "names",
    [["Billing and fees", "Login", "Bugs"], ["#billing", "#login", "#bugs"], ["a b", "c", "d"]],
)
@pytest.mark.parametrize("between", ["\n", "\n\n"])
def test_an_ordinary_first_label_is_kept(tmp_path, names, between):
    (tmp_path / "labels.txt").write_text(between.join(names))
    assert list(read_label_list(tmp_path / "labels.txt", "queue")) == names
