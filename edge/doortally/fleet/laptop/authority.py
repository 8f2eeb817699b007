"""The site's certificate authority. Its key stays on the laptop."""

import datetime
import ipaddress
import secrets
from collections.abc import Sequence

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import pkcs7
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from doortally.config.values import DAY
from doortally.fleet.device.card import Identity
from doortally.protocol.tls import SITE_AUTHORITY, expiry

AUTHORITY_S = 20 * 365 * DAY
BROKER_S = 5 * 365 * DAY
# Apple's systems refuse a page whose certificate spans over 825 days.
PAGE_S = 820 * DAY
# Where the authority's and the broker's certificates begin, so that a clock that was reset accepts them.
EPOCH = 0.0
_Party = tuple[x509.Name, ec.EllipticCurvePrivateKey]


def new_authority(site: str, now: float) -> Identity:
    name = _name(f"{site[:50]} {secrets.token_hex(4)}", SITE_AUTHORITY)
    key = ec.generate_private_key(ec.SECP256R1())
    return Identity(cert=_certify((name, key), (name, key), EPOCH, now + AUTHORITY_S), key=_pem(key))


def endorse(successor: Identity, authority: Identity, now: float) -> str:
    """A certificate by which whoever still trusts only `authority` trusts its successor too."""
    return _certify(_open(successor), _open(authority), EPOCH, now + AUTHORITY_S)


def issue(authority: Identity, hosts: Sequence[str], start: float, end: float) -> Identity:
    """A server's certificate and a new key."""
    key, names = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.SubjectAlternativeName(map(_general_name, hosts)),
    )
    use = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
    return Identity(
        cert=_certify((_name(hosts[0][:64]), key), _open(authority), start, end, names, use), key=_pem(key)
    )


def sign_release(authority: Identity, endorsements: Sequence[str], manifest: bytes) -> bytes:
    """A RAUC manifest inside its CMS signature, by a key that is made for this and then forgotten."""
    key, use = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CODE_SIGNING]),
    )
    own = _certify((_name("updates"), key), _open(authority), EPOCH, expiry(authority.cert.encode()), use)
    signer, *chain = x509.load_pem_x509_certificates("".join([own, *endorsements]).encode())
    signature = pkcs7.PKCS7SignatureBuilder().set_data(manifest).add_signer(signer, key, hashes.SHA256())
    for certificate in chain:
        signature = signature.add_certificate(certificate)
    return signature.sign(serialization.Encoding.DER, [pkcs7.PKCS7Options.Binary])


def fingerprint(pem: str) -> str:
    return x509.load_pem_x509_certificate(pem.encode()).fingerprint(hashes.SHA256()).hex()


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _name(common: str, organisation: str = "") -> x509.Name:
    parts = {NameOID.ORGANIZATION_NAME: organisation, NameOID.COMMON_NAME: common}
    return x509.Name([x509.NameAttribute(kind, text) for kind, text in parts.items() if text])


def _certify(subject: _Party, issuer: _Party, start: float, end: float, *uses: x509.ExtensionType) -> str:
    """With no `uses`, it is the certificate of an authority."""
    key, signer = subject[1].public_key(), issuer[1]
    since, until = (datetime.datetime.fromtimestamp(time, datetime.UTC) for time in (start, end))
    builder = x509.CertificateBuilder(issuer[0], subject[0], key, x509.random_serial_number())
    builder = builder.not_valid_before(since).not_valid_after(until)
    # Signatures always, and for an authority those of certificates and of revocation lists.
    usage = x509.KeyUsage(True, False, False, False, False, not uses, not uses, False, False)
    for extension in (x509.BasicConstraints(ca=not uses, path_length=None), usage):
        builder = builder.add_extension(extension, critical=True)
    by = x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())
    for other in (x509.SubjectKeyIdentifier.from_public_key(key), *uses, by):
        builder = builder.add_extension(other, critical=False)
    return builder.sign(signer, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()


def _open(identity: Identity) -> _Party:
    key = serialization.load_pem_private_key(identity.key.encode(), None)
    assert isinstance(key, ec.EllipticCurvePrivateKey)
    return x509.load_pem_x509_certificate(identity.cert.encode()).subject, key


def _pem(key: ec.EllipticCurvePrivateKey) -> str:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    ).decode()
