"""Puts a connector into a tenant's catalog."""


def add_connector(tenant, manifest, binding=None, refused=False):
    files = {"manifest.yaml": manifest} | ({"binding.yaml": binding} if binding else {})
    folder = tenant.write(files=files)
    run = tenant.installation.refused if refused else tenant.installation.run
    options = ["--binding", folder / "binding.yaml"] if binding else []
    return run("connector", "add", folder / "manifest.yaml", *options, "--tenant", tenant.slug)


def connect(tenant, connector, name, *options):
    tenant.installation.run("connection", "add", tenant.slug, connector, name, *options)
