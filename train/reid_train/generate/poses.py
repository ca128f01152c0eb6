"""Random walking, standing and cycling poses."""

from math import cos, pi, sin

import numpy as np

from reid_train.generate.bodies import PARENT_BONES, Bone, load_body_bank
from reid_train.utils.rng import SeededRandom

ACTIVITY_WEIGHTS = {"walking": 76, "standing": 17, "cycling": 7}
LIMB_BONES = (
    (1, Bone.ARM_L, Bone.FOREARM_L, Bone.THIGH_L, Bone.SHIN_L, Bone.FOOT_L),
    (-1, Bone.ARM_R, Bone.FOREARM_R, Bone.THIGH_R, Bone.SHIN_R, Bone.FOOT_R),
)


def create_rotation_matrix(pitch: float = 0, roll: float = 0, yaw: float = 0) -> list[list[float]]:
    """Return a 3×3 rotation by `roll` (to the left), `pitch` (forwards), then `yaw`, in radians."""
    cos_p, sin_p, cos_r, sin_r, cos_y, sin_y = (
        cos(pitch),
        sin(pitch),
        cos(roll),
        sin(roll),
        cos(yaw),
        sin(yaw),
    )
    return [
        [
            cos_y * cos_r - sin_y * sin_p * sin_r,
            -sin_y * cos_p,
            -cos_y * sin_r - sin_y * sin_p * cos_r,
        ],
        [
            sin_y * cos_r + cos_y * sin_p * sin_r,
            cos_y * cos_p,
            -sin_y * sin_r + cos_y * sin_p * cos_r,
        ],
        [cos_p * sin_r, -sin_p, cos_p * cos_r],
    ]


def sample_pose(rng: SeededRandom, activity: str) -> np.ndarray:
    """Return each bone's rotation from the rest pose, in the body's frame: (bones, 3, 3)."""
    is_cycling = activity == "cycling"
    stride = rng.uniform(0.2, 0.46) if activity == "walking" else rng.uniform(0, 0.07)
    phase = rng.uniform(0, 2 * pi)
    lean = rng.uniform(0.15, 0.45) if is_cycling else rng.uniform(-0.03, 0.12)
    matrices = [create_rotation_matrix()] * len(Bone)
    matrices[Bone.CHEST] = create_rotation_matrix(
        -lean, rng.sample_symmetric(0.04), rng.sample_symmetric(0.15)
    )
    matrices[Bone.HEAD] = create_rotation_matrix(-rng.uniform(-0.05, 0.35), 0, rng.gauss(0, 0.25))
    has_both_hands_raised = rng.sample_bernoulli(0.1)
    for side, arm, forearm, thigh, shin, foot in LIMB_BONES:
        swing, lift = side * sin(phase), side * cos(phase)
        hip, knee = 0.06 + stride * swing, 0.08 + stride * (2 * max(lift, 0) + 0.6 * max(-swing, 0))
        shoulder, elbow, forearm_yaw = -0.8 * stride * swing, rng.uniform(0.1, 0.55), 0.0
        if is_cycling:
            hip, knee, shoulder, elbow = 0.85 + 0.35 * swing, 1.1 + 0.5 * swing, 0.6, 0.45
        elif has_both_hands_raised or rng.sample_bernoulli(0.14):
            shoulder, elbow = rng.uniform(-0.1, 0.4), rng.uniform(1.1, 2.4)
            forearm_yaw = rng.uniform(0.2, 0.9)
        leg_roll = side * rng.uniform(-0.035, 0.04)
        matrices[thigh], matrices[shin] = (
            create_rotation_matrix(hip, leg_roll),
            create_rotation_matrix(hip - knee, leg_roll),
        )
        matrices[foot] = create_rotation_matrix(0.6 * (hip - knee), 0, side * 0.1)
        matrices[arm] = create_rotation_matrix(shoulder, side * rng.uniform(0.13, 0.27))
        matrices[forearm] = create_rotation_matrix(
            shoulder + elbow, side * 0.08, -side * forearm_yaw
        )
    rotations: np.ndarray = np.array(matrices, np.float32) @ load_body_bank()["straighten"]
    return rotations


def compute_bone_translations(joints: np.ndarray, rotations: np.ndarray) -> np.ndarray:
    """Return the translations, (bones, 3), that keep each rotated bone attached to its parent."""
    translations: np.ndarray = np.einsum("bij,bj->bi", rotations[PARENT_BONES] - rotations, joints)
    for bone in range(1, len(Bone)):
        translations[bone] += translations[PARENT_BONES[bone]]
    return translations
