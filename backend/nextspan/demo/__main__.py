"""For Compose: gives a Label Studio that has no project yet the sample. It is no public command."""

import argparse
import sys

from nextspan.core import files
from nextspan.errors import NextspanError
from nextspan.importing import content, projects
from nextspan.labelstudio import client_for
from nextspan.labelstudio.api.backends import add_backend
from nextspan.settings import Settings


def connect_sample(url: str) -> None:
    settings = Settings.from_environment()
    done = settings.data_dir / "sample-connected"
    if done.exists():
        return
    client = client_for(settings)
    register = settings.data_dir / projects.REGISTER
    if not register.exists() and next(client.projects("id"), None):
        sys.stdout.write("Label Studio has projects already, so it is not given the sample.\n")
        return
    files.write_json(register, files.read_disposable(register))  # a second try goes on from here
    project = projects.open_project(client, content.sample(), register)
    add_backend(client, project, url, settings.credentials)
    done.touch()
    sys.stdout.write(f"The sample is project {project}.\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--connect-sample", metavar="URL", required=True, help="of the backend")
    try:
        connect_sample(parser.parse_args().connect_sample)
    except NextspanError as error:
        sys.exit(f"Error: {error}")
