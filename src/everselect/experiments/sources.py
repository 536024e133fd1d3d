"""Where each data set of the paper's Table II is published, and how its archive is laid out."""

from __future__ import annotations

from dataclasses import dataclass

LABEL = "class"
UNUSED = "_"
_UCI = "https://archive.ics.uci.edu/static/public/"


@dataclass(frozen=True)
class Source:
    """A zip archive whose `files` hold `n_rows` records of the space-separated `fields`."""

    url: str
    files: str
    n_rows: int
    fields: str
    separator: str | None = ","  # None splits at runs of blanks.
    skip: str | None = None  # A pattern found in the lines that are no records.


def _numbered(prefix: str, count: int) -> str:
    return " ".join(f"{prefix}{number}" for number in range(1, count + 1))


SOURCES = {
    "zoo": Source(
        _UCI + "111/zoo.zip",
        "zoo.data",
        101,
        "_ hair feathers eggs milk airborne aquatic predator toothed backbone breathes venomous fins legs tail "
        "domestic catsize class",
    ),
    "lymphography": Source(
        _UCI + "63/lymphography.zip",
        "lymphography.data",
        148,
        "class lymphatics block_of_affere bl_of_lymph_c bl_of_lymph_s by_pass extravasates regeneration_of "
        "early_uptake_in lym_nodes_dimin lym_nodes_enlar changes_in_lym defect_in_node changes_in_node "
        "changes_in_stru special_forms dislocation_of exclusion_of_no no_of_nodes_in",
    ),
    "glass": Source(_UCI + "42/glass+identification.zip", "glass.data", 214, "_ RI Na Mg Al Si K Ca Ba Fe class"),
    "heart2": Source(
        _UCI + "45/heart+disease.zip",
        "processed.cleveland.data",
        303,
        "age sex cp trestbps chol fbs restecg thalach exang oldpeak slope ca thal class",
    ),
    "soybean": Source(
        _UCI + "90/soybean+large.zip",
        "soybean-large.data soybean-large.test",
        683,
        "class date plant-stand precip temp hail crop-hist area-damaged severity seed-tmt germination plant-growth "
        "leaves leafspots-halo leafspots-marg leafspot-size leaf-shread leaf-malf leaf-mild stem lodging "
        "stem-cankers canker-lesion fruiting-bodies external-decay mycelium int-discolor sclerotia fruit-pods "
        "fruit-spots seed mold-growth seed-discolor seed-size shriveling roots",
    ),
    "anneal": Source(
        _UCI + "3/annealing.zip",
        "anneal.data",
        798,
        "family product-type steel carbon hardness temper_rolling condition formability strength non-ageing "
        "surface-finish surface-quality enamelability bc bf bt bw/me bl m chrom phos cbond marvi exptl ferro corr "
        "blue/bright/varn/clean lustre jurofm s p shape thick width len oil bore packing class",
    ),
    "derm": Source(
        _UCI + "33/dermatology.zip",
        "dermatology.data",
        366,
        "erythema scaling definite_borders itching koebner_phenomenon polygonal_papules follicular_papules "
        "oral_mucosal_involvement knee_and_elbow_involvement scalp_involvement family_history melanin_incontinence "
        "eosinophils_in_the_infiltrate PNL_infiltrate fibrosis_of_the_papillary_dermis exocytosis acanthosis "
        "hyperkeratosis parakeratosis clubbing_of_the_rete_ridges elongation_of_the_rete_ridges "
        "thinning_of_the_suprapapillary_epidermis spongiform_pustule munro_microabcess focal_hypergranulosis "
        "disappearance_of_the_granular_layer vacuolisation_and_damage_of_basal_layer spongiosis "
        "saw-tooth_appearance_of_retes follicular_horn_plug perifollicular_parakeratosis "
        "inflammatory_mononuclear_infiltrate band-like_infiltrate Age class",
    ),
    "vehicle": Source(
        _UCI + "149/statlog+vehicle+silhouettes.zip",
        " ".join(f"xa{part}.dat" for part in "abcdefghi"),
        846,
        "compactness circularity distance_circularity radius_ratio pr_axis_aspect_ratio max_length_aspect_ratio "
        "scatter_ratio elongatedness pr_axis_rectangularity max_length_rectangularity scaled_variance_major "
        "scaled_variance_minor scaled_radius_of_gyration skewness_about_major skewness_about_minor "
        "kurtosis_about_major kurtosis_about_minor hollows_ratio class",
        separator=None,
    ),
    "segmentation": Source(
        _UCI + "147/statlog+image+segmentation.zip",
        "segment.dat",
        2310,
        "region-centroid-col region-centroid-row region-pixel-count short-line-density-5 short-line-density-2 "
        "vedge-mean vedge-sd hedge-mean hedge-sd intensity-mean rawred-mean rawblue-mean rawgreen-mean exred-mean "
        "exblue-mean exgreen-mean value-mean saturation-mean hue-mean class",
        separator=None,
    ),
    "pendigits": Source(
        _UCI + "81/pen+based+recognition+of+handwritten+digits.zip",
        "pendigits.tra pendigits.tes",
        10_992,
        _numbered("input", 16) + " class",
    ),
    "drybean": Source(
        _UCI + "602/dry+bean+dataset.zip",
        "Dry_Bean_Dataset.arff",
        13_611,
        "Area Perimeter MajorAxisLength MinorAxisLength AspectRation Eccentricity ConvexArea EquivDiameter Extent "
        f"Solidity roundness Compactness {_numbered('ShapeFactor', 4)} class",
        skip=r"^\W*[@%]",
    ),
    "letter": Source(
        _UCI + "59/letter+recognition.zip",
        "letter-recognition.data",
        20_000,
        "class x-box y-box width high onpix x-bar y-bar x2bar y2bar xybar x2ybr xy2br x-ege xegvy y-ege yegvx",
    ),
    "shuttle": Source(
        _UCI + "148/statlog+shuttle.zip",
        "shuttle.trn.Z shuttle.tst",
        58_000,
        _numbered("V", 9) + " class",
        separator=None,
    ),
    "sensorless": Source(
        _UCI + "325/dataset+for+sensorless+drive+diagnosis.zip",
        "Sensorless_drive_diagnosis.txt",
        58_509,
        _numbered("V", 48) + " class",
        separator=None,
    ),
    "har": Source(
        "http://groupware.les.inf.puc-rio.br/static/har/dataset-har-PUC-Rio-ugulino.zip",
        "dataset-har-PUC-Rio-ugulino.csv",
        165_632,
        "_ gender age how_tall_in_meters weight body_mass_index x1 y1 z1 x2 y2 z2 x3 y3 z3 x4 y4 z4 class",
        separator=";",
        skip=r";gender;|:",  # The header, and the one record that has a time of day fused into z4.
    ),
}
