import importlib
import json
import os
import sys
import unittest

import solution
from fastapi.testclient import TestClient

BAD_TITLES = ("", None, 12, 0, True, ["sweep"], {"text": "sweep"})

# The databases that were opened, and the files that were opened for writing, since the test began.
STORAGE = []


def watch(event, arguments):
    writes = event == "open" and isinstance(arguments[0], (str, os.PathLike)) and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if event == "sqlite3.connect" or (writes and arguments[0] != os.devnull):
        STORAGE.append(str(arguments[0]))


sys.addaudithook(watch)


def todo(number, title, completed=False):
    return {"id": number, "title": title, "completed": completed}


class TodoApi(unittest.TestCase):
    def setUp(self):
        STORAGE.clear()
        importlib.reload(solution)
        self.client = self.enterContext(TestClient(solution.app, follow_redirects=False))

    def add(self, *titles):
        """Creates the todos, and returns their ids."""
        return [self.client.post("/todos", json={"title": title}).json()["id"] for title in titles]

    def listed(self):
        return self.client.get("/todos").json()

    def assert_reply(self, response, status, body):
        # They are compared as text, since in Python 0 equals False.
        got, wanted = (json.dumps(value, sort_keys=True) for value in (response.json(), body))
        self.assertEqual((response.status_code, got), (status, wanted))

    def assert_not_found(self, response):
        self.assert_reply(response, 404, {"detail": "Todo not found"})

    def test_the_list_starts_empty(self):
        self.assert_reply(self.client.get("/todos"), 200, [])

    def test_post_creates_a_todo_from_a_title(self):
        response = self.client.post("/todos", json={"title": "Oil the gate"})
        self.assert_reply(response, 201, todo(1, "Oil the gate"))
        self.assert_reply(self.client.get("/todos"), 200, [todo(1, "Oil the gate")])
        self.assertEqual(STORAGE, [], "the todos must be kept with no database or file")

    def test_post_ignores_other_fields(self):
        response = self.client.post("/todos", json={"title": "sweep", "id": 40, "completed": True, "owner": "Ines"})
        self.assertEqual(response.json(), todo(1, "sweep"))
        self.assertEqual(self.listed(), [todo(1, "sweep")])
        response = self.client.post("/todos", json={"title": "mop", "id": "first", "completed": ["soon"]})
        self.assert_reply(response, 201, todo(2, "mop"))

    def test_titles_are_kept_as_sent(self):
        titles = ['  Caf\u00e9 "menu" <b> ', "x", "x", " ", "12", "Two\nlines", "long " * 2000]
        self.add(*titles)
        self.assertEqual([item["title"] for item in self.listed()], titles)
        for title in titles:
            self.assert_reply(self.client.patch("/todos/2", json={"title": title}), 200, todo(2, title))

    def test_post_refuses_a_bad_title(self):
        for body in ({}, {"name": "sweep"}, *({"title": title} for title in BAD_TITLES)):
            self.assertEqual(self.client.post("/todos", json=body).status_code, 422, body)
        self.assertEqual(self.client.post("/todos").status_code, 422, "no body")
        self.assertEqual(self.listed(), [])
        self.assertEqual(self.add("sweep"), [1])

    def test_ids_count_up_from_one(self):
        self.assertEqual(self.add("sweep", "mop", "dust"), [1, 2, 3])

    def test_ids_are_never_used_again(self):
        self.add("sweep", "mop", "dust")
        self.client.delete("/todos/3")
        self.assertEqual(self.add("paint"), [4])
        for number in (1, 2, 4):
            self.client.delete(f"/todos/{number}")
        self.assertEqual(self.add("sand"), [5])

    def test_the_list_is_in_order_of_id(self):
        self.add(*"lkjihgfedcba" * 9)
        self.client.patch("/todos/2", json={"completed": True})
        self.assertEqual([item["id"] for item in self.listed()], list(range(1, 109)))

    def test_get_returns_one_todo(self):
        self.add("sweep", "mop", "dust")
        self.assert_reply(self.client.get("/todos/2"), 200, todo(2, "mop"))

    def test_patch_changes_both_fields_of_one_todo(self):
        self.add("sweep", "mop")
        response = self.client.patch("/todos/2", json={"title": "mop twice", "completed": True})
        self.assert_reply(response, 200, todo(2, "mop twice", True))
        self.assertEqual(self.listed(), [todo(1, "sweep"), todo(2, "mop twice", True)])

    def test_patch_keeps_what_it_is_not_given(self):
        self.add("sweep")
        self.assert_reply(self.client.patch("/todos/1", json={"completed": True}), 200, todo(1, "sweep", True))
        self.assert_reply(self.client.patch("/todos/1", json={"title": "mop"}), 200, todo(1, "mop", True))
        self.assert_reply(self.client.patch("/todos/1", json={}), 200, todo(1, "mop", True))

    def test_patch_can_reopen_a_todo(self):
        self.add("sweep")
        self.assertIs(self.client.patch("/todos/1", json={"completed": True}).json()["completed"], True)
        self.client.patch("/todos/1", json={"completed": False})
        self.assertEqual(self.listed(), [todo(1, "sweep")])

    def test_patch_ignores_other_fields(self):
        self.add("sweep")
        response = self.client.patch("/todos/1", json={"title": "mop", "id": 9, "owner": "Ines"})
        self.assert_reply(response, 200, todo(1, "mop"))
        self.assertEqual(self.listed(), [todo(1, "mop")])
        self.assert_reply(self.client.patch("/todos/1", json={"id": "first"}), 200, todo(1, "mop"))
        self.assert_reply(self.client.get("/todos/1"), 200, todo(1, "mop"))

    def test_patch_refuses_bad_values(self):
        self.add("sweep")
        bodies = [{"title": title, **rest} for title in BAD_TITLES for rest in ({}, {"completed": True})]
        bodies += [{**rest, "completed": flag} for flag in (None, "soon", ["soon"], {}) for rest in ({}, {"title": "mop"})]
        for body in bodies:
            self.assertEqual(self.client.patch("/todos/1", json=body).status_code, 422, body)
        self.assertEqual(self.listed(), [todo(1, "sweep")])

    def test_delete_removes_one_todo(self):
        self.add("sweep", "mop", "dust")
        response = self.client.delete("/todos/1")
        self.assertEqual((response.status_code, response.content), (204, b""))
        self.assertEqual(self.listed(), [todo(2, "mop"), todo(3, "dust")])
        self.assertEqual(self.client.get("/todos/2").json(), todo(2, "mop"))

    def test_get_of_an_unknown_id_is_404(self):
        self.add("sweep")
        for number in (2, 0, -1):
            self.assert_not_found(self.client.get(f"/todos/{number}"))
        self.client.delete("/todos/1")
        self.assert_not_found(self.client.get("/todos/1"))

    def test_patch_of_an_unknown_id_is_404(self):
        self.add("sweep", "dust")
        self.client.delete("/todos/2")
        for number in (3, 2, 0, -1):
            self.assert_not_found(self.client.patch(f"/todos/{number}", json={"title": "mop"}))
        self.assert_not_found(self.client.patch("/todos/3", json={}))
        self.assertEqual(self.listed(), [todo(1, "sweep")])
        self.assertEqual(self.add("paint"), [3])

    def test_delete_of_an_unknown_or_deleted_id_is_404(self):
        self.add("sweep", "mop")
        for number in (3, 0, -1):
            self.assert_not_found(self.client.delete(f"/todos/{number}"))
        self.client.delete("/todos/1")
        self.assert_not_found(self.client.delete("/todos/1"))
        self.assertEqual(self.listed(), [todo(2, "mop")])
