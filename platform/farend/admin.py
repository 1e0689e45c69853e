"""Fits the pages that Django and django-q2 bring into this admin."""

from typing import Any

from django.contrib import admin
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.models import Group, User
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest
from django_q import admin as jobs_admin
from unfold.forms import AdminPasswordChangeForm, UserChangeForm, UserCreationForm

from tenants.models import Member
from tenants.pages import SuperuserAdmin

# django-q2's pages would let a form name any Python function to run.
admin.site.unregister([User, Group, jobs_admin.Schedule, jobs_admin.Success, jobs_admin.Failure, jobs_admin.OrmQ])


@admin.register(User)
class UserAdmin(auth_admin.UserAdmin, SuperuserAdmin):  # type: ignore[misc]
    form = UserChangeForm
    add_form = UserCreationForm
    change_password_form = AdminPasswordChangeForm
    list_display = ("username", "email", "is_active", "is_superuser", "last_login")
    list_filter = ("is_active", "is_superuser")
    fieldsets = (
        (None, {"fields": ("username", "password", "email")}),
        ("Access", {"fields": ("is_active", "is_staff", "is_superuser")}),
    )

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        # Logging in here is all that a user is for. What they then see depends on their memberships.
        obj.is_staff |= not change
        super().save_model(request, obj, form, change)

    def delete_model(self, request: HttpRequest, obj: User) -> None:
        self.delete_queryset(request, User.objects.filter(pk=obj.pk))

    @transaction.atomic
    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[User]) -> None:
        Member.objects.filter(user__in=queryset).delete()  # A cascade would leave nothing in the audit trail.
        super().delete_queryset(request, queryset)
