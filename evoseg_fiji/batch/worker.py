"""One job from its files to its published result, in whichever process runs it."""

import gc
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from evoseg_fiji.batch.failures import explain
from evoseg_fiji.batch.resume import fingerprint, in_todays_terms
from evoseg_fiji.batch.signals import Signals
from evoseg_fiji.batch.workflows import Job, Means, workflow_of
from evoseg_fiji.core.errors import EvosegError
from evoseg_fiji.core.progress import silent
from evoseg_fiji.export.output import Output, Row


@dataclass(frozen=True)
class Ended:
    """All that outlives a job, so that memory stays flat over a batch."""

    row: Row
    message: str


@dataclass
class ImageWorker:
    """Runs jobs for a caller who holds the output folder's lock."""

    output: Output
    round: str | None
    """As in `Earlier`."""
    _collected: float = field(default_factory=time.monotonic, init=False)

    def run(self, items: Sequence[Job], poll: Callable[[], None]) -> list[Ended]:
        if not self.output.staging.is_dir():
            raise EvosegError(
                f"A worker cannot see {self.output.path}. To spread images over a cluster, keep "
                "them and the output folder on a file system that all workers share."
            )
        return [self._run_remotely(job) for job in items]

    def close(self) -> None:
        pass

    def run_job(self, job: Job, means: Means, started: float) -> Ended:
        """A job's failure is its own, and does not end the batch."""
        try:
            return self._analyse_and_publish(job, means, started)
        except Exception as error:
            return failure(explain(error))
        finally:
            # A reference cycle may hold the image. Collecting after each quick one costs too much.
            if time.monotonic() - self._collected > 5:
                gc.collect()
                self._collected = time.monotonic()

    def _run_remotely(self, job: Job) -> Ended:
        if not workflow_of(job.settings).searches:
            return self.run_job(job, Means(silent), time.time())
        try:
            with Signals(self.output.staging).reporting(job.name) as progress:
                return self.run_job(job, Means(progress), time.time())
        except KeyboardInterrupt:
            return Ended({"status": "waiting"}, "stopped before its first result.")

    def _analyse_and_publish(self, job: Job, means: Means, started: float) -> Ended:
        if job.problem:
            return failure(job.problem)
        workflow = workflow_of(job.settings)
        workflow.check(job)
        key = fingerprint(job)
        stored = self.output.checkpoint(job.name).stored_key()
        same = in_todays_terms(stored, job) == key
        checkpoint = self.output.checkpoint(job.name, stored if same else key)
        result = workflow.analyse(job, checkpoint, means)
        result.record["inputs"] = {
            role: {"path": path, "sha256": key["inputs"][role]} for role, path in job.files.items()
        }
        row = self.output.publish(
            job.name,
            result,
            overwrite=self.round is not None,
            notes={"key": key, "round": self.round},
            started=started,
        )
        if row["status"] == "done":
            checkpoint.delete()
        return Ended(row, result.describe())


def failure(cause: str) -> Ended:
    return Ended({"status": "failed", "error": cause}, f"failed. {cause}")
