import secrets
from argparse import ArgumentParser
from typing import Any

from django.contrib.auth.models import User
from django.core.management import CommandError
from django.db import transaction

from tenants.management import base
from tenants.models import Member, Role


class Command(base.Command):
    help = "Give people a role in a tenant's pages of the admin, or take it away."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = self.add_action(parser, "add", "Add a member, or change a member's role. A new user gets a password.")
        remove = self.add_action(parser, "remove", "Remove a member. The user remains.")
        for action in (add, remove):
            action.add_argument("tenant", metavar="TENANT")
            action.add_argument("username", metavar="USER")
        add.add_argument("--role", choices=Role.values, help="default: viewer, or the role that the member has")
        self.add_action(parser, "list", "List the members.", lists=True).add_argument("tenant", nargs="?")

    @transaction.atomic
    def handle_add(self, tenant: str, username: str, role: str | None, **options: Any) -> None:
        found, user, password = base.find_tenant(tenant), User.objects.filter(username=username).first(), None
        if user is None:
            user, password = User(username=username, is_staff=True), secrets.token_hex(12)
            user.set_password(password)
            base.save(user)
        member = found.members.filter(user=user).first() or Member(tenant=found, user=user)
        member.role = role or member.role
        base.save(member)
        self.stdout.write(f"{username} has the role {member.role} in {tenant}.")
        if password:
            self.stdout.write(f"The new user's password, shown only this once: {password}")
        elif not (user.is_active and user.is_staff):
            self.stdout.write(
                "This user cannot log in until an administrator makes it active and gives it staff status."
            )

    def handle_remove(self, tenant: str, username: str, **options: Any) -> None:
        member = base.find_tenant(tenant).members.filter(user__username=username).first()
        if member is None:
            raise CommandError(f"{username!r} is no member of {tenant}; `farend member list {tenant}` shows who is")
        member.delete()
        self.stdout.write(f"{username} is no longer a member of {tenant}.")

    def handle_list(self, tenant: str | None, json: bool, **options: Any) -> None:
        members = base.of_tenant(Member.objects.select_related("user"), tenant)
        rows = ({"tenant": each.tenant.slug, "user": each.user.username, "role": each.role} for each in members)
        self.listing(rows, json, empty="There are no members yet. `farend member add TENANT USER` makes one.")
