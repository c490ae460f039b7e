"""The child process in which a Fiji with no Python of its own runs the menu entries."""

from evoseg_fiji.fiji.remote import RemoteJava
from evoseg_fiji.menus.requests import answer

if __name__ == "__main__":
    java = RemoteJava()
    while True:  # until Fiji closes the pipe
        java.finish(answer(*java.receive(), java=java))
