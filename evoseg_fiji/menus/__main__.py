"""The child process in which a Fiji with no Python of its own runs the menu entries."""

from evoseg_fiji.fiji.remote import RemoteJava
from evoseg_fiji.menus.commands import run

if __name__ == "__main__":
    java = RemoteJava()
    command, module, fiji = java.receive()
    java.ask("done", run(command, module, fiji, java))
