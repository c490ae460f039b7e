"""The JVM: finding, installing and starting Fiji, and reading its images and ROIs."""

OUTDATED = "The menus are from another version of EvoSeg. Run: evoseg fiji install FIJI_FOLDER"


def __getattr__(name: str) -> None:
    """Scripts that version 0.1 put into a Fiji import `menu` from here."""
    raise RuntimeError(OUTDATED) if name == "menu" else AttributeError(name)
