"""Every threshold of the default method, with its reason."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Policy:
    """Gaps are in nats of log evidence, and `d` is the number of parameters.

    Attributes:
        opening: Samples for each parameter in the first stage. With fewer than one the
            fit is exact, and the noise level falls down a funnel.
        growth: The most that the record grows in a stage.
        sharpening: The most that the information grows in any direction. Tripling a
            record raises that on a frequency by 3^3, and is known to be safe. Its
            square is allowed where a Newton step gains what it promises.
        effort: The simulations that a stage spends on new starts. Short records get
            many, as they cost little there and their peaks are broad.
        effort_without_solver: The same where an evaluation costs a hundredth as much.
        short: Fewer terms than this take no less time, so after the opening they get no
            more starts. Those are still many, so such a record always grows by a quarter.
        long: A record of more terms gets the effort of one of this many, as its start is
            no harder to fit.
        starts: The fewest and the most new starts in a stage. The most finds a basin
            that holds 2 % of the prior, 99 times in 100 over the two opening stages.
            A first pass goes below the fewest where they cost four times its effort.
        typical_steps: What a start is reckoned to take, to turn effort into starts.
        screened: Points tried for each start; a value costs far less than a climb.
        steps: The most for a climber on the way, and at the end.
        tolerance: A peak is reached when this little is left to gain.
        behind: A mode this far behind, plus `d`, is set aside until the record is whole.
            A true model's own mode falls so far behind with probability exp(-behind).
        notable: A new mode within this of the best shows that there may be more, so the
            stage is repeated with twice the effort.
        repeats: The most such repeats.
        beam: Climbers that have not settled are carried on up to this many.
        most_modes: Beyond these the set is cut, and the run has not converged.
        moved: A fit to the record's start that is this much worse, plus `2 d`, than it
            once was shows a wrong model, whose short records lead to the wrong peaks.
        pattern: Residuals whose correlation or excess variance passes this many standard
            errors may belong to a false mode.
        idle_passes: In doubt, passes along the record go on until so many in a row gain
            less than `gain`.
        gain: Half of the one nat to which runs on real rigs should agree.
        most_passes: If the last of these still gains, the run has not converged.
        negligible: A mode this far behind, plus `d / 2` for the error of its Gaussian,
            holds no mass that 2,000 draws could show.
        trial: Draws that judge a proposal. Their efficiency is good to about a fifth.
        efficient: At this efficiency Gaussians cost less than fitting anything better.
            A mixture that was fitted to their draws is trusted only if it reaches it.
        adaptable: At this one their draws can still teach a mixture; below it, SMC must.
        core: The last stage spends its effort again on draws about the peaks, shrunk by
            up to this much. They find a needle that stands on top of a broad peak.
        defence: The share that the Gaussians keep beside a fitted mixture, so that no
            mode is lost; and that of the prior, which knows its own funnel and tails.
        effective: The effective size that is wanted, as a share of the draws returned.
        funnel: Times as many under a hierarchical prior, whose neck has uneven weights.
        missed: The share of particles that may lie beyond the reach of a proposal, which
            is about the error that this leaves in the log evidence.
        most_rounds: How often weighing may start again, after finding a higher peak.
        retries: How often particles that disagree are doubled. Eight times as many are
            all that a default budget could afford on a large model.
        most_stages: Of one pass or bridge. Only a chaotic response needs more.
    """

    opening: float = 3
    growth: float = 3
    sharpening: float = 64
    effort: float = 140
    effort_without_solver: float = 4600
    short: int = 128
    long: int = 2000
    starts: tuple[int, int] = (2, 128)
    typical_steps: int = 6
    screened: int = 4
    steps: tuple[int, int] = (15, 100)
    tolerance: float = 0.03
    behind: float = 25
    notable: float = 8
    repeats: int = 4
    beam: int = 3
    most_modes: int = 512
    moved: float = 12
    pattern: float = 5
    idle_passes: int = 2
    gain: float = 0.5
    most_passes: int = 10
    negligible: float = 12
    trial: int = 256
    efficient: float = 0.35
    adaptable: float = 0.04
    core: float = 8
    defence: float = 0.15
    effective: float = 0.6
    funnel: float = 4
    missed: float = 0.03
    most_rounds: int = 8
    retries: int = 3
    most_stages: int = 300


POLICY = Policy()
