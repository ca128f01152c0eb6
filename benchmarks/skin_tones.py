"""The shipped gsc model's accuracy by skin tone, on unseen generated identities.

python benchmarks/skin_tones.py
"""

import numpy as np

from reid_sdk import Model
from reid_sdk.evaluation.metrics import compute_retrieval_metrics
from reid_train.generate.person import GeneratedPerson
from reid_train.utils.rng import SeededRandom

IDENTITY_COUNT = 3000  # each has one gallery photo, and one query per modality
TONE_NAMES = "lightest", "light", "dark", "darkest"  # equal-width bins of the generator's range


def main() -> None:
    model, rng, tone_bins, rows = Model("gsc"), SeededRandom.from_path("skin tones"), [], []
    for index in range(IDENTITY_COUNT):
        person = GeneratedPerson("skin tones", index)
        tone_bins.append(int(person.appearance.skin_tone * len(TONE_NAMES)))
        views = person.sample_images(("visible", "visible", "infrared"), rng)
        rows.append([model.embed(image, modality=modality)[0] for image, modality in views])
    gallery, *queries = np.array(rows).swapaxes(0, 1)
    print("| skin | people | photo Rank-1 | infrared Rank-1 |\n|---|---|---|---|")
    for tone, name in enumerate(TONE_NAMES):
        indices = np.flatnonzero(np.equal(tone_bins, tone))
        results = (
            compute_retrieval_metrics(
                embeddings[indices] @ gallery.T, indices.tolist(), range(IDENTITY_COUNT)
            )
            for embeddings in queries
        )
        photo, infrared = (100 * np.mean(result.first_rank == 1) for result in results)
        print(f"| {name} | {len(indices)} | {photo:.1f} | {infrared:.1f} |")


if __name__ == "__main__":
    main()
