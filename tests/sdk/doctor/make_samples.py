"""Write the samples that `kda doctor` decodes: python -m tests.sdk.doctor.make_samples"""

import io
import zipfile

from PIL import Image

from kda.doctor.decoders import SAMPLES, pattern
from kda.reading.dicom.decoding import TRANSFER_SYNTAXES
from tests.dicom_files import dicom_bytes, dicom_dataset

if __name__ == "__main__":
    with zipfile.ZipFile(SAMPLES, "w", zipfile.ZIP_DEFLATED) as samples:
        for name, options in (
            ("PNG", {}),
            ("JPEG", {"quality": 100}),
            ("TIFF", {"compression": "tiff_lzw"}),
            ("BMP", {}),
        ):
            Image.fromarray(pattern()).save(picture := io.BytesIO(), name, **options)
            samples.writestr(name, picture.getvalue())
        for syntax in TRANSFER_SYNTAXES:
            eight_bits = syntax.name.startswith("JPEG Baseline")
            pixels, bits = (pattern(), 8) if eight_bits else (pattern().astype("u2"), 12)
            film = dicom_dataset(pixels, syntax, BitsStored=bits, PatientName=None, PatientID=None)
            samples.writestr(syntax, dicom_bytes(film))
