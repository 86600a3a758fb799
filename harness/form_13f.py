"""Made-up filings, in the layout of the SEC's Form 13F data sets."""

import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple


class Filing(NamedTuple):
    cik: int
    positions: Iterable[tuple[str, int, str]]  # CUSIP, value, and "Put", "Call" or ""
    filed: str = "14-MAY-2024"
    period: str = "31-MAR-2024"
    amendment: str = ""  # or "RESTATEMENT", or "NEW HOLDINGS"


def write_data_set(path: Path, filings: Iterable[Filing], folder: str = "") -> Path:
    submissions = ["ACCESSION_NUMBER\tFILING_DATE\tSUBMISSIONTYPE\tCIK\tPERIODOFREPORT"]
    covers = ["ACCESSION_NUMBER\tISAMENDMENT\tAMENDMENTNO\tAMENDMENTTYPE\tFILINGMANAGER_NAME"]
    rows = [
        "ACCESSION_NUMBER\tINFOTABLE_SK\tNAMEOFISSUER\tTITLEOFCLASS\tCUSIP\tFIGI\tVALUE\tSSHPRNAMT"
        "\tSSHPRNAMTTYPE\tPUTCALL\tINVESTMENTDISCRETION\tOTHERMANAGER\tVOTING_AUTH_SOLE"
        "\tVOTING_AUTH_SHARED\tVOTING_AUTH_NONE"
    ]
    for number, (cik, positions, filed, period, amendment) in enumerate(filings):
        key, amends = f"{cik:010}-24-{number:06}", bool(amendment)
        submissions.append(f"{key}\t{filed}\t13F-HR{'/A' * amends}\t{cik:010}\t{period}")
        covers.append(f'{key}\t{"Y" * amends}\t{"1" * amends}\t{amendment}\t"Filer" {cik}')
        for cusip, value, right in positions:
            cells = f"ISSUER {cusip}\tCOM\t{cusip}\t\t{value}\t10\tSH\t{right}\tSOLE\t\t10\t0\t0"
            rows.append(f"{key}\t{len(rows)}\t{cells}")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, lines in {
            "SUBMISSION": submissions,
            "COVERPAGE": covers,
            "INFOTABLE": rows,
        }.items():
            archive.writestr(f"{folder}{name}.tsv", "\n".join(lines) + "\n")
        archive.writestr(f"{folder}SIGNATURE.tsv", "ACCESSION_NUMBER\tNAME\n")
        archive.writestr(f"{folder}FORM13F_metadata.json", "{}")
    return path
