"""The fields of one cornea, pooled from their stored results."""

from evoseg_fiji.batch.failures import explain
from evoseg_fiji.batch.job import Job, Outcome
from evoseg_fiji.core.errors import EvosegError, InputError
from evoseg_fiji.cornea.settings import CorneaSettings
from evoseg_fiji.export.folders import ResultFolder
from evoseg_fiji.export.names import portable
from evoseg_fiji.export.output import Output, Row, read_record


def pools_of(jobs: list[Job], pool_the_rest: bool) -> dict[str, list[Job]]:
    """The jobs of each `cornea_id`, and on request those with none, by the name of their pool."""
    if not isinstance(jobs[0].settings, CorneaSettings):
        if pool_the_rest:
            raise InputError("Only cornea images can be pooled.")
        return {}
    pools: dict[str, list[Job]] = {}
    for job in jobs:
        cornea = job.column("cornea_id")
        if cornea or pool_the_rest:
            name = portable(f"pooled_{cornea}" if cornea else "pooled")
            members = pools.setdefault(name, [])
            if members and (other := members[0].column("cornea_id")) != cornea:
                raise InputError(f"The corneas {other} and {cornea} need ids that differ more.")
            members.append(job)
    if pools:
        from evoseg_fiji.cornea.pooling import refuse_repeats

        fields = [job for members in pools.values() for job in members]
        refuse_repeats({job.where or str(job.files["image"]): job.files["image"] for job in fields})
    return pools


def mark_outdated(output: Output, pending: list[Job]) -> None:
    """Take the figures out of the summary rows of earlier pools whose fields are to be redone."""
    names = {job.name for job in pending}
    row = {"status": "outdated", "error": "Some fields were analysed again. Pool them again."}
    rows = {
        path.name: row
        for path in output.path.glob("pooled*")
        if names.intersection(ResultFolder(path).notes.get("fields", ()))
    }
    if rows:
        output.summarise(rows)


def pool_fields(
    output: Output, name: str, members: list[Job], rows: dict[str, Row], overwrite: bool
) -> tuple[Job, Outcome]:
    """Publish a cornea's pooled result. Where its fields' columns differ, each value is given."""
    from evoseg_fiji.cornea.pooling import pool_records
    from evoseg_fiji.results.cornea import PooledCornea

    cells = {c: [job.columns.get(c) for job in members] for job in members for c in job.columns}
    columns = {c: "; ".join(dict.fromkeys(filter(None, values))) for c, values in cells.items()}
    pool = Job({}, members[0].settings, name, columns)
    done = [job.name for job in members if rows[job.name]["status"] == "done"]
    failed = [job.name for job in members if job.name not in done]
    if not done:
        return pool, Outcome.failure(f"None of its {len(failed)} fields could be analysed.")
    try:
        records = [read_record(output.path / field) for field in done]
        pooled = PooledCornea(pool_records(records, name, failed))
        row = output.publish(name, pooled, {"fields": done}, overwrite)
    except (EvosegError, OSError) as error:
        return pool, Outcome.failure(explain(error))
    gap = f"{len(failed)} of its {len(members)} fields failed." if failed else ""
    return pool, Outcome(row | {"error": gap}, pooled.describe())
