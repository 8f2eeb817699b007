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


def new_authority(site: str, now: float) -> Identity:
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name(
        [
            x509.NameAttribute(NameOID.ORGANIZATION_NAME, SITE_AUTHORITY),
            x509.NameAttribute(NameOID.COMMON_NAME, f"{site[:50]} {secrets.token_hex(4)}"),
        ]
    )
    return Identity(cert=_sign(_authority(name, key.public_key(), now), name, key), key=_pem(key))


def endorse(successor: Identity, authority: Identity, now: float) -> str:
    """A certificate by which whoever still trusts only `authority` trusts its successor too."""
    name, key = _open(successor)
    return _sign(_authority(name, key.public_key(), now), *_open(authority))


def issue(authority: Identity, hosts: Sequence[str], start: float, end: float) -> Identity:
    """A server's certificate and a new key."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, hosts[0][:64])])
    builder = (
        _begin(name, key.public_key(), start, end, authority=False)
        .add_extension(x509.SubjectAlternativeName(map(_general_name, hosts)), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
    )
    return Identity(cert=_sign(builder, *_open(authority)), key=_pem(key))


def sign_release(authority: Identity, endorsements: Sequence[str], manifest: bytes) -> bytes:
    """A RAUC manifest inside its CMS signature, by a key that is made for this and then forgotten."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "updates")])
    builder = _begin(name, key.public_key(), EPOCH, expiry(authority.cert.encode()), authority=False)
    builder = builder.add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CODE_SIGNING]), critical=False)
    signer, *chain = x509.load_pem_x509_certificates(
        "".join([_sign(builder, *_open(authority)), *endorsements]).encode()
    )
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


def _authority(name: x509.Name, key: ec.EllipticCurvePublicKey, now: float) -> x509.CertificateBuilder:
    return _begin(name, key, EPOCH, now + AUTHORITY_S, authority=True)


def _begin(
    name: x509.Name, key: ec.EllipticCurvePublicKey, start: float, end: float, *, authority: bool
) -> x509.CertificateBuilder:
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=authority,
        crl_sign=authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(name)
        .public_key(key)
        .serial_number(x509.random_serial_number())
        .not_valid_before(datetime.datetime.fromtimestamp(start, datetime.UTC))
        .not_valid_after(datetime.datetime.fromtimestamp(end, datetime.UTC))
        .add_extension(x509.BasicConstraints(ca=authority, path_length=None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
    )


def _sign(builder: x509.CertificateBuilder, issuer: x509.Name, key: ec.EllipticCurvePrivateKey) -> str:
    identifier = x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key())
    certificate = (
        builder.issuer_name(issuer).add_extension(identifier, critical=False).sign(key, hashes.SHA256())
    )
    return certificate.public_bytes(serialization.Encoding.PEM).decode()


def _open(identity: Identity) -> tuple[x509.Name, ec.EllipticCurvePrivateKey]:
    key = serialization.load_pem_private_key(identity.key.encode(), None)
    assert isinstance(key, ec.EllipticCurvePrivateKey)
    return x509.load_pem_x509_certificate(identity.cert.encode()).subject, key


def _pem(key: ec.EllipticCurvePrivateKey) -> str:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    ).decode()
