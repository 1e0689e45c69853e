"""Keyset pages: a late page costs what the first does, and rows that come or go meanwhile shift nothing."""

from collections.abc import Callable, Sequence
from typing import Any

from django.core import signing
from django.db.models import Q, QuerySet
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from flows.api.base import Endpoint

Describe = Callable[[Any], dict[str, Any]]


def page(view: Endpoint, rows: QuerySet[Any], order: Sequence[str], describe: Describe) -> Response:
    """The columns of `order` are unique together."""
    beyond = Q()
    for column, last in reversed(list(zip(order, view.query.get("cursor", ()), strict=False))):
        name, side = column.lstrip("-"), "lt" if column.startswith("-") else "gt"
        past = Q(**{f"{name}__{side}": last})
        beyond = Q(**{f"{name}__{side}e": last}) & (past | beyond) if beyond else past
    return page_from(view, list(rows.filter(beyond).order_by(*order)[: view.query["limit"] + 1]), order, describe)


def page_from(view: Endpoint, found: Sequence[Any], order: Sequence[str], describe: Describe) -> Response:
    """`found` has one row more than the limit if there is another page."""
    shown, following = found[: view.query["limit"]], None
    if len(found) > len(shown):
        position = [getattr(shown[-1], column.lstrip("-")) for column in order]
        cursor = signing.Signer(salt=view.request.path).sign_object(position)
        following = replace_query_param(view.request.get_full_path(), "cursor", cursor)
    return Response({"results": list(map(describe, shown)), "next": following})
