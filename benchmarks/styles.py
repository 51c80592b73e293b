"""Draw the docs' picture of both stylisers, on patches of scikit-learn's two sample photographs."""

import numpy as np
import torch
from autobayes_plugins.augmentations.mixing import NeuralStyleMix, PixMix, StyleMix
from sklearn.datasets import load_sample_images

from autobayes.figures import figure

SIDE, SHOWN = 48, 8


def main():
    torch.manual_seed(0)
    photographs = torch.tensor(np.stack(load_sample_images().images)).permute(0, 3, 1, 2) / 255
    small = torch.nn.functional.avg_pool2d(photographs, 4)
    patches = small.unfold(2, SIDE, 8).unfold(3, SIDE, 8).permute(0, 2, 3, 1, 4, 5).flatten(0, 2)
    patches = patches[patches.std((2, 3)).mean(1) > 0.15]
    x = patches[torch.randperm(len(patches))]
    mixers = [kind((3, SIDE, SIDE)) for kind in (StyleMix, NeuralStyleMix, PixMix)]
    for mixer in mixers:
        mixer.fit(x, torch.zeros(len(x)), torch.zeros(len(x)))
    content, style = x[:SHOWN], x[SHOWN : 2 * SHOWN]
    rows = {
        "Image": content,
        "Style": style,
        "Training-free": mixers[0].restyled(content, style),
        "Neural": mixers[1].restyled(content, style),
        "StyleMix": mixers[0](x[:32], torch.Generator().manual_seed(0))[:SHOWN],
        "PixMix": mixers[2](x[:32], torch.Generator().manual_seed(0))[:SHOWN],
    }
    drawing = figure(7.4, 4.8)
    ax = drawing.subplots()
    ax.imshow(torch.cat([torch.cat(list(row), 2) for row in rows.values()], 1).permute(1, 2, 0).clamp(0, 1))
    ax.set_yticks(SIDE * (np.arange(len(rows)) + 0.5), list(rows))
    ax.set_xticks([])
    drawing.savefig("docs/stylemix.jpg", dpi=100, bbox_inches="tight")


if __name__ == "__main__":
    main()
