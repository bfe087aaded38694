# ruff: noqa: ANN001, ANN201, ANN202, ANN204
import contextlib
import unittest

import solution
from fastapi.testclient import TestClient

# No window divides it, and every time used below is exact in binary.
START = 1003.0


class Service:
    """An app whose clock and client address the test sets."""

    def __init__(self, limits, stack):
        self.now = 0.0
        self.host = "192.0.2.1"
        self.port = 40000
        app = solution.create_app(limits, lambda: self.now)

        async def connected(scope, receive, send):
            if scope["type"] == "http":
                self.port += 1
                scope = {**scope, "client": (self.host, self.port)}
            await app(scope, receive, send)

        self.client = stack.enter_context(TestClient(connected, follow_redirects=False))

    def get(self, url, at=0, host="192.0.2.1", headers=None):
        self.now = START + at
        self.host = host
        return self.client.get(url, headers=headers)

    def statuses(self, url, times):
        return [self.get(url, at).status_code for at in times]


class RateLimiterTest(unittest.TestCase):
    def serve(self, limits):
        stack = contextlib.ExitStack()
        self.addCleanup(stack.close)
        return Service(limits, stack)

    def test_routes_answer(self):
        service = self.serve({"/search": (1, 10.0), "/items/{item_id}": (1, 10.0)})
        for url, body in (("/search", {"results": []}), ("/items/42", {"id": "42"}), ("/health", {"status": "ok"})):
            response = service.get(url)
            self.assertEqual((response.status_code, response.json()), (200, body))
        service = self.serve({})
        for name in ("007", "blue-pen"):
            self.assertEqual(service.get(f"/items/{name}").json(), {"id": name})
        self.assertEqual(service.statuses("/search", [0] * 12), [200] * 12)

    def test_request_over_the_limit_is_refused(self):
        service = self.serve({"/search": (3, 10.0)})
        self.assertEqual(service.statuses("/search", [0, 0, 0, 0]), [200, 200, 200, 429])
        self.assertEqual(service.get("/search").json(), {"detail": "rate limit exceeded"})

    def test_remaining_header(self):
        service = self.serve({"/search": (3, 10.0)})
        remaining = [service.get("/search", at).headers.get("X-RateLimit-Remaining") for at in (0, 1, 5, 12, 40)]
        self.assertEqual(remaining, ["2", "1", "0", "1", "2"])
        service = self.serve({"/items/{item_id}": (2, 10.0), "/health": (500, 10.0)})
        remaining = [service.get(url).headers.get("X-RateLimit-Remaining") for url in ("/items/a", "/health", "/items/b")]
        self.assertEqual(remaining, ["1", "499", "0"])

    def test_retry_after_is_rounded_up_from_the_oldest_request(self):
        service = self.serve({"/search": (2, 10.0)})
        self.assertEqual(service.statuses("/search", [0, 2]), [200, 200])
        for at, wait in ((3, "7"), (4.75, "6"), (9.75, "1")):
            response = service.get("/search", at)
            self.assertEqual((response.status_code, response.headers.get("Retry-After")), (429, wait))
        self.assertEqual(service.statuses("/search", [10]), [200])
        self.assertEqual(service.get("/search", 10).headers.get("Retry-After"), "2")
        service = self.serve({"/items/{item_id}": (1, 2.5)})
        waits = [service.get("/items/a", at).headers.get("Retry-After") for at in (0.25, 0.25, 0.75, 1.5)]
        self.assertEqual(waits[1:], ["3", "2", "2"])

    def test_window_slides(self):
        service = self.serve({"/search": (2, 10.0)})
        self.assertEqual(service.statuses("/search", [0, 6, 9, 11, 12, 17, 18]), [200, 200, 429, 200, 429, 200, 429])

    def test_request_stops_counting_exactly_at_the_end_of_its_window(self):
        service = self.serve({"/search": (1, 2.5)})
        self.assertEqual(service.statuses("/search", [0, 2.25, 2.5]), [200, 429, 200])
        # A request at time 0 counts like any other.
        service = self.serve({"/search": (1, 0.5)})
        self.assertEqual(service.statuses("/search", [-START, 0.25 - START, 0.5 - START]), [200, 429, 200])

    def test_refused_requests_do_not_count(self):
        service = self.serve({"/search": (2, 10.0)})
        self.assertEqual(service.statuses("/search", [0, 0, 7, 8, 9, 11, 11]), [200, 200, 429, 429, 429, 200, 200])

    def test_each_address_has_its_own_count(self):
        service = self.serve({"/search": (1, 10.0)})
        hosts = ["192.0.2.1", "192.0.2.2", "192.0.2.1", "192.0.2.2"]
        self.assertEqual([service.get("/search", host=host).status_code for host in hosts], [200, 200, 429, 429])
        for header in ("X-Forwarded-For", "X-Real-IP"):
            self.assertEqual(service.get("/search", headers={header: "192.0.2.3"}).status_code, 429, header)
        hosts = ["2001:db8::1", "2001:db8::2", "2001:db8::1"]
        self.assertEqual([service.get("/search", host=host).status_code for host in hosts], [200, 200, 429])

    def test_each_route_has_one_count_for_all_its_urls(self):
        service = self.serve({"/search": (1, 10.0), "/items/{item_id}": (2, 60.0)})
        urls = ["/search?q=a", "/search?q=b", "/items/a", "/items/b", "/items/c"]
        self.assertEqual([service.get(url).status_code for url in urls], [200, 429, 200, 200, 429])
        self.assertEqual([service.get(url, 30).status_code for url in ("/search", "/items/d")], [200, 429])
        service = self.serve({"/search": (1, 10.0), "/health": (1, 10.0)})
        urls = ["/items/search", "/items/health", "/search", "/health", "/items/search"]
        self.assertEqual([service.get(url).status_code for url in urls], [200] * 5)

    def test_each_app_has_its_own_limits_and_counts(self):
        first = self.serve({"/search": (1, 10.0)})
        self.assertEqual(first.statuses("/search", [0, 0]), [200, 429])
        second = self.serve({"/search": (1, 10.0), "/health": (1, 10.0)})
        self.assertEqual(first.statuses("/search", [0]), [429])
        self.assertEqual(second.statuses("/search", [0, 0]), [200, 429])
        self.assertEqual(second.statuses("/health", [0, 0]), [200, 429])
        self.assertEqual(first.statuses("/health", [0, 0, 0]), [200, 200, 200])
