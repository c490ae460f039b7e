"""The only code that uses the network: jars from Maven repositories, for `evoseg fiji install`."""

import hashlib
import http.client
import urllib.error
import urllib.request
from pathlib import Path

from evoseg_fiji.core.errors import EngineError
from evoseg_fiji.fiji import folder

_VERSIONS = {folder.IMGLYB: "2.0.1", folder.UNSAFE: "1.1.0"}
"""Those that go with the ImgLib2 of ImageJ 2.17."""

COORDINATES = (
    "net.imagej:imagej:2.17.0",
    "net.imagej:imagej-legacy:2.0.2",
    "org.scijava:scripting-groovy:1.0.0",
    f"net.imglib2:imglib2-imglyb:{_VERSIONS[folder.IMGLYB]}",
    "eu.kiaru:limeseg:0.4.2",
)


def jar_url(jar: folder.Jar, repository: str | None) -> str:
    """Where one of imglyb's jars is published."""
    name, version = jar.artifact, _VERSIONS[jar]
    return f"{_base(repository)}/net/imglib2/{name}/{version}/{name}-{version}.jar"


def fetch_jar(jar: folder.Jar, into: Path, repository: str | None) -> Path:
    """Download one of imglyb's jars and check it."""
    url = jar_url(jar, repository)
    offline = "Download it on another computer, and name its folder with --jars."
    try:
        data, checksum = _get(url), _get(f"{url}.sha1")
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise EngineError(f"{url} could not be fetched: {error}. {offline}") from error
    path = into / url.rpartition("/")[2]
    path.write_bytes(data)
    matches = checksum.lower().startswith(hashlib.sha1(data).hexdigest().encode())
    if not (matches and folder.find_jar(jar, [path])):
        raise EngineError(f"{url} arrived damaged. {offline}")
    return path


def fetch_imagej(into: Path, repository: str | None) -> list[Path]:
    """ImageJ2, LimeSeg and all that they need. SciJava's repository also mirrors Maven Central."""
    # jgo's resolver alone: its environment builder may download a Java.
    from jgo.maven import MavenContext, PythonResolver

    context = MavenContext(
        resolver=PythonResolver(lenient=True),
        repo_cache=into / "repository",
        remote_repos={"scijava": _base(repository)},
    )
    try:
        named, needed = context.resolver.resolve(list(map(context.create_dependency, COORDINATES)))
        return [
            dependency.artifact.resolve()
            for dependency in named + needed
            if dependency.artifact.packaging == "jar"
            and dependency.scope not in ("test", "provided")
        ]
    except (OSError, RuntimeError, ValueError) as error:
        raise EngineError(
            f"ImageJ2 and LimeSeg could not be fetched from {_base(repository)}: {error}. Check "
            "the network, or download Fiji from https://fiji.sc."
        ) from error


def _base(repository: str | None) -> str:
    import scyjava

    return str(repository or scyjava.config.get_repositories()["scijava.public"]).rstrip("/")


def _get(url: str) -> bytes:
    try:
        with urllib.request.urlopen(url, timeout=30) as response:
            return bytes(response.read())
    except urllib.error.HTTPError as error:
        error.close()
        raise
