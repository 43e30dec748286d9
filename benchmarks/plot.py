"""Mean accuracy against speed, for each learner."""

from statistics import fmean, geometric_mean

import matplotlib.pyplot as plt


def plot(path, accuracies, speeds):
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "icsl", "font.size": 10}
    figure, panels = plt.subplots(1, 2, figsize=(9, 3.4), sharey=True, layout="constrained")
    for panel, (delay, of_learner) in zip(panels, accuracies.items(), strict=True):
        for name in [name for name in of_learner if name in speeds]:
            at = geometric_mean(speeds[name]), 100 * fmean(of_learner[name])
            panel.scatter(*at, s=70, color="#1f6feb" if name == "Ours" else "#6e7781", zorder=2)
            label = f"{name.replace('Ours', 'icsl-stream')}, {at[1]:.1f}"
            panel.annotate(label, at, xytext=(8, -3), textcoords="offset points")
        panel.set(title=f"Labels {delay} events late" if delay else "Labels at once", xscale="log")
        panel.set(xlabel="Events per CPU second (geometric mean)", xlim=(300, 150_000))
        panel.xaxis.set_major_formatter("{x:,.0f}")
        panel.grid(alpha=0.3)
        panel.margins(y=0.1)
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("Mean accuracy, %")
    figure.savefig(path, metadata={"Date": None, "Creator": None})
