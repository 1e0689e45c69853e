"""The API has a URL conf of its own, so that nothing loads DRF before the first request to it."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponse


def middleware(respond: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    def route(request: HttpRequest) -> HttpResponse:
        if request.path_info.startswith("/api/"):
            request.urlconf = "flows.api.urls"
        return respond(request)

    return route
