"""Draw the pictures of the README and the gallery: python docs/images/draw.py"""

import io
from pathlib import Path

from PIL import Image

import multiway as mw


def pictures():
    titanic, berkeley = mw.datasets.titanic(), mw.datasets.berkeley()
    hair_eye = mw.datasets.hair_eye_sex().margin("Hair", "Eye")
    survival = mw.fit(titanic, "[Class,Gender,Age][Class,Survived][Gender,Age,Survived]")
    admission = mw.fit(berkeley, "[Dept,Gender][Dept,Admit]")
    return {
        "titanic": mw.mosaic(survival),
        "mosaic": mw.mosaic(hair_eye, order="correspondence", shading="classic"),
        "double-decker": mw.double_decker(survival),
        "matrix": mw.mosaic_matrix(titanic),
        "partial": mw.partial_mosaics(berkeley, by="Dept"),
        "sequential": mw.sequential_mosaics(mw.datasets.hair_eye_sex()),
        "association": mw.association_plot(hair_eye),
        "sieve": mw.sieve(hair_eye),
        "fourfold": mw.fourfold(berkeley),
        "odds-ratios": mw.odds_ratio_plot(mw.fit(berkeley, "two-way")),
        "agreement": mw.agreement_chart(mw.datasets.ms_winnipeg()),
        "influence": mw.influence_plot(admission),
        "half-normal": mw.half_normal_plot(admission),
    }


if __name__ == "__main__":
    for name, plot in pictures().items():
        picture = Image.open(io.BytesIO(plot.render("png", dpi=130 if name == "titanic" else 100)))
        picture = picture.convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE)
        picture.save(Path(__file__).with_name(f"{name}.png"), optimize=True)
