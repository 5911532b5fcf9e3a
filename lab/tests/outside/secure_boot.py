"""An operator's Secure Boot key."""

import shutil
import uuid

from virt.firmware.varstore.edk2 import Edk2VarStore

from falsework_lab import images, programs


class Signer:
    def __init__(self, folder):
        self._folder, self._key, self._certificate = folder, folder / "db.key", folder / "db.crt"
        files = ("-keyout", self._key, "-out", self._certificate)
        programs.run("openssl", "req", "-x509", "-noenc", "-subj", "/CN=Operator", *files)

    def sign(self, file, output):
        pair = ("--key", self._key, "--cert", self._certificate)
        programs.run("sbsign", *pair, "--output", output, file)
        return output

    def sign_tiny(self):
        """A copy of the image, with its boot loader and kernel signed."""
        image, file = self._folder / "signed-tiny.raw", self._folder / "program"
        shutil.copyfile(images.image("tiny"), image)
        for path in ("::EFI/BOOT/BOOTX64.EFI", "::vmlinuz"):
            programs.run("mcopy", "-n", "-i", f"{image}@@1M", path, file)
            programs.run("mdel", "-i", f"{image}@@1M", path)
            programs.run("mcopy", "-i", f"{image}@@1M", self.sign(file, file), path)
        return image

    def enforce_on(self, node):
        """The node must be off. It will run only what this key has signed."""
        store = Edk2VarStore(str(node.uefi_variables))
        variables = store.get_varlist()
        for name in ("PK", "KEK", "db"):
            variables.add_cert(name, str(uuid.UUID(int=1)), str(self._certificate), True)
        variables.enable_secureboot()
        store.write_varstore(str(node.uefi_variables), variables)
