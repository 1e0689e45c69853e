"""The sidebar: every page that the user may see, in the order of a day's work."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.urls import reverse

# A heading, and each page's model and icon. Any other page goes under the last heading.
GROUPS = {
    "": {
        "delivery": "receipt_long",
        "queuedmessage": "stacks",
        "deadletter": "report",
        "farend": "lan",
        "correlation": "hourglass_top",
    },
    "Build": {"flow": "account_tree", "connection": "cable", "triggerstate": "bolt", "artifact": "extension"},
    "Manage": {
        "tenant": "apartment",
        "key": "key",
        "configvalue": "tune",
        "member": "group",
        "user": "person",
        "auditentry": "history",
    },
}


def navigation(request: HttpRequest) -> list[dict[str, Any]]:
    apps = admin.site.get_app_list(request)
    pages = {page["object_name"].lower(): page for app in apps for page in app["models"] if page["admin_url"]}
    groups = [[_item(pages.pop(name), icons[name]) for name in icons if name in pages] for icons in GROUPS.values()]
    groups[0].insert(0, {"title": "Dashboard", "icon": "monitoring", "link": reverse("admin:index")})
    groups[-1] += [_item(page, "list") for page in pages.values()]
    return [{"title": title, "items": items} for title, items in zip(GROUPS, groups, strict=True)]


def _item(page: dict[str, Any], icon: str) -> dict[str, str]:
    return {"title": str(page["name"]), "icon": icon, "link": page["admin_url"]}
