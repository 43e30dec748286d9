"""Certificates for one test run, made with the openssl command."""

import subprocess

KEY_PASSWORD = "key-secret-5d1c"


def make_certificates(folder):
    """NAME.pem and NAME.key for two authorities, and for a broker and clients that they sign."""

    def make(name, *options, signer=None, password=None):
        command = ["openssl", "req", "-x509", "-days", "2", "-subj", f"/CN={name}", *options]
        command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        command += ["-out", f"{name}.pem", "-keyout", f"{name}.key"]
        command += ["-passout", f"pass:{password}"] if password else ["-noenc"]
        if signer:
            command += ["-CA", f"{signer}.pem", "-CAkey", f"{signer}.key"]
            command += ["-addext", "basicConstraints=CA:FALSE"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    make("ca")
    make("other-ca")
    make("broker", "-addext", "subjectAltName=IP:127.0.0.1", signer="ca")
    make("misnamed", "-addext", "subjectAltName=DNS:elsewhere.invalid", signer="ca")
    make("client", signer="ca", password=KEY_PASSWORD)
    make("stranger", signer="other-ca")
    return folder
