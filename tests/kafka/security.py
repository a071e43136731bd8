"""A listener for SASL over TLS, with a certificate and a password made for the occasion.

The user `service` may do anything, and `limited` only what ACLs allow.
"""

import secrets
import socket
import subprocess
from pathlib import Path
from typing import NamedTuple


class Secure(NamedTuple):
    address: str
    authority: Path
    password: str
    format_arguments: str


def add_secure_listener(folder):
    with socket.create_server(("127.0.0.1", 0)) as held:
        address = f"127.0.0.1:{held.getsockname()[1]}"
    password, store, authority = secrets.token_hex(8), folder / "broker.p12", folder / "ca.pem"
    keytool = ["keytool", "-keystore", store, "-storepass", password, "-alias", "broker"]
    subject = ["-keyalg", "EC", "-dname", "CN=broker", "-ext", "SAN=ip:127.0.0.1"]
    for arguments in ["-genkeypair", *subject], ["-exportcert", "-rfc", "-file", authority]:
        subprocess.run([*keytool, *arguments], check=True, capture_output=True)
    modules = "org.apache.kafka.common.security"
    scram = f"sasl.jaas.config={modules}.scram.ScramLoginModule required;"
    (folder / "extra.properties").write_text(
        f"""
listeners=@LISTENERS@,SECURE://{address}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SECURE:SASL_SSL
ssl.keystore.location={store}
ssl.keystore.password={password}
ssl.keystore.type=PKCS12
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER
listener.name.secure.plain.sasl.jaas.config={modules}.plain.PlainLoginModule required \\
    user_service="{password}" user_limited="{password}";
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS;User:service
listener.name.secure.scram-sha-256.{scram}
listener.name.secure.scram-sha-512.{scram}
listener.name.secure.oauthbearer.sasl.jaas.config={modules}.oauthbearer.OAuthBearerLoginModule \\
    required unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="events";
listener.name.secure.oauthbearer.connections.max.reauth.ms=3600000
"""
    )
    users = (
        f"--add-scram SCRAM-SHA-{bits}=[name=service,password={password}]" for bits in (256, 512)
    )
    return Secure(address, authority, password, " ".join(users))
