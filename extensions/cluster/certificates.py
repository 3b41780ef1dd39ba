"""The files of mutual TLS: an authority of the cluster's own, and what its members show."""

import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from omk.api import OmkError, agent_dir, resolve_path, short_path, write_safely

VALID_DAYS = 730
_AUTHORITY = "ca.pem"
_MEMBER = "member.pem"


class Certificates(NamedTuple):
    """Each is PEM text, or the path of a file with it. Dask takes both."""

    authority: str
    member: str
    """A certificate and its private key."""


def certificate_folder(given: str | None) -> Path:
    return resolve_path(given, Path.cwd()) if given else agent_dir() / "cluster"


def make_certificates() -> Certificates:
    """The authority's key is thrown away, so nobody can ever issue another member."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    def named(name: str) -> x509.Name:
        return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])

    authority_key = ec.generate_private_key(ec.SECP256R1())
    member_key = ec.generate_private_key(ec.SECP256R1())

    def issue(name: str, key: ec.EllipticCurvePrivateKey) -> str:
        now = datetime.now(UTC)
        certificate = (
            x509.CertificateBuilder()
            .subject_name(named(name))
            .issuer_name(named("omk cluster authority"))
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(days=1))  # the machines' clocks may differ
            .not_valid_after(now + timedelta(days=VALID_DAYS))
            .add_extension(x509.BasicConstraints(key is authority_key, None), critical=True)
            .sign(authority_key, hashes.SHA256())
        )
        return certificate.public_bytes(serialization.Encoding.PEM).decode()

    private = member_key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    member = issue("omk cluster member", member_key) + private.decode()
    return Certificates(issue("omk cluster authority", authority_key), member)


def save_certificates(folder: Path) -> None:
    if any((folder / name).exists() for name in (_AUTHORITY, _MEMBER)):
        raise OmkError(
            f"{short_path(folder)} has certificates already. New ones would shut out every machine "
            "that has these. Remove them first, or name another folder."
        )
    made = make_certificates()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_safely(folder / _AUTHORITY, made.authority.encode(), mode=0o600)
        write_safely(folder / _MEMBER, made.member.encode(), mode=0o600)
    except OSError as error:
        raise OmkError(f"Cannot write to {short_path(folder)}: {error.strerror}.") from None


def read_certificates(folder: Path) -> Certificates:
    found = Certificates(str(folder / _AUTHORITY), str(folder / _MEMBER))
    try:
        ssl.create_default_context(cafile=found.authority).load_cert_chain(found.member)
    except OSError as error:
        problem = "are damaged" if isinstance(error, ssl.SSLError) else "cannot be read"
        raise OmkError(
            f"TLS needs {_AUTHORITY} and {_MEMBER} in {short_path(folder)}, which {problem}. "
            "Copy them from a machine of the cluster, or make new ones with `omk cluster certs`."
        ) from None
    return found
