"""Derive the generator's body bank from `anny` (Apache-2.0; its MakeHuman meshes are CC0).

    pip install anny==0.6.2 scipy && python scripts/build_body_bank.py

The bank holds 400 rest shapes as principal components, a rig reduced to a few bones, and texture
coordinates for each region of the body. Metres; z is up, the body faces -y, and +x is its left.
"""

import re
from pathlib import Path

import anny
import numpy as np
import torch
from scipy.spatial.transform import Rotation

from reid_train.generate.bodies import BODY_BANK_PATH, Bone

BODY_COUNT, COMPONENT_COUNT = 400, 24
TOPOLOGY = "notoes_collapse10pc"  # never an SMPL one: those download non-commercial data

# For each Bone: the anny bone that gives its joint, and a pattern of those merged into it.
RIG = {
    Bone.PELVIS: ("root", r"root|pelvis|spine0[45]"),
    Bone.CHEST: ("spine03", r"spine0[123]|clavicle|shoulder|neck01"),
    Bone.HEAD: ("neck02", r"neck0[23]|head|eye"),
    Bone.GRIP: ("wrist.R", r"$"),
}
for side in "LR":
    RIG |= {
        Bone[f"ARM_{side}"]: (f"upperarm01.{side}", rf"upperarm.*{side}"),
        Bone[f"FOREARM_{side}"]: (f"lowerarm01.{side}", rf"(lowerarm|wrist|finger|meta).*{side}"),
        Bone[f"THIGH_{side}"]: (f"upperleg01.{side}", rf"upperleg.*{side}"),
        Bone[f"SHIN_{side}"]: (f"lowerleg01.{side}", rf"lowerleg.*{side}"),
        Bone[f"FOOT_{side}"]: (f"foot.{side}", rf"(foot|toe).*{side}"),
    }


def sample_phenotypes(rng):
    female = rng.random(BODY_COUNT) < 0.5
    child = rng.random(BODY_COUNT) < 0.05
    return {
        "gender": np.abs(female - rng.uniform(0, 0.15, BODY_COUNT)),
        "age": np.where(
            child, rng.uniform(0.18, 0.33, BODY_COUNT), rng.uniform(0.5, 0.95, BODY_COUNT)
        ),
        "muscle": rng.beta(2, 3, BODY_COUNT),
        "weight": rng.beta(1.5, 1.8, BODY_COUNT),
        "height": rng.uniform(0.3, 0.55, BODY_COUNT),
        "proportions": rng.random(BODY_COUNT),
    }, child


def merge_bone_weights(model):
    target_bones = [
        next(bone for bone, (_, pattern) in RIG.items() if re.match(pattern, label))
        for label in model.bone_labels
    ]
    bones = np.array(target_bones)[model.vertex_bone_indices.numpy()]
    weights = model.vertex_bone_weights.numpy()
    return np.stack([(weights * (bones == bone)).sum(1) for bone in Bone], axis=1)


def compute_rest_rotations(joints):
    """Return each bone's rotation from the A-pose to a vertical limb."""
    rotations = np.tile(np.eye(3), (len(Bone), 1, 1))
    for side in "LR":
        for bone, end in (
            ("ARM", "lowerarm01"),
            ("FOREARM", "wrist"),
            ("THIGH", "lowerleg01"),
            ("SHIN", "foot"),
        ):
            rig_bone = Bone[f"{bone}_{side}"]
            limb = joints[f"{end}.{side}"] - joints[RIG[rig_bone][0]]
            rotations[rig_bone] = Rotation.align_vectors([0, 0, -1], limb)[0].as_matrix()
    return rotations


def compute_region_uvs(vertices, faces, weights, joints):
    """Return each region's faces and cylindrical UVs: u = 0.5 in front, v = 0 at the top."""

    def compute_face_weights(*names):
        return (
            weights[:, [bone for bone in Bone if bone.name.startswith(names)]].sum(1)[faces].mean(1)
        )

    x, y, z = vertices.T
    height = z[faces].mean(1)
    arm, foot, head = (
        compute_face_weights("ARM", "FOREARM") > 0.5,
        compute_face_weights("FOOT") > 0.5,
        compute_face_weights("HEAD") > 0.3,
    )
    trunk = ~(arm | foot | head)

    mirrored = np.stack([np.abs(x), y, z], axis=1)
    arm_line = np.array([joints[f"{name}.L"] for name in ("upperarm01", "lowerarm01", "wrist")])
    arm_axis = (arm_line[2] - arm_line[0]) / np.linalg.norm(arm_line[2] - arm_line[0])
    along_arm = (mirrored - arm_line[0]) @ arm_axis
    joint_distances = (arm_line - arm_line[0]) @ arm_axis
    off_arm = mirrored - np.stack(
        [np.interp(along_arm, joint_distances, coordinates) for coordinates in arm_line.T], axis=1
    )
    leg_x = np.interp(z, [-0.75, -0.1, 0.1], [0.177, 0.1, 0.04])
    regions = {  # face mask, lateral, frontal, v
        "head": (head, x, -y - 0.04, (0.805 - z) / 0.245),
        "torso": (trunk & (height > -0.16), x / 1.4, -y - 0.02, (0.6 - z) / 0.72),
        "arms": (
            arm,
            off_arm @ [0.7, 0, 0.7],
            -off_arm[:, 1],
            0.87 * along_arm / joint_distances[2],
        ),
        "legs": (trunk & (height < 0.24), np.abs(x) - leg_x, -y - 0.02, (0.2 - z) / 0.97),
        "feet": (foot, np.abs(x) - 0.18, -y - 0.05, (-0.72 - z) / 0.1),
    }
    arrays = {}
    for name, (face_mask, lateral, frontal, v) in regions.items():
        corners = faces[face_mask]
        u = (0.5 + np.arctan2(lateral, frontal) / (2 * np.pi))[corners]
        u += np.round(u.max(1, keepdims=True) - u)  # a face across the seam runs past 1
        arrays[f"{name}_faces"] = corners.astype(np.int32)
        arrays[f"{name}_uv"] = np.stack([u, v[corners]], axis=-1).astype(np.float32)
    return arrays


def main(out: Path) -> None:
    model = anny.Anny(topology=TOPOLOGY).to(dtype=torch.float32)
    phenotypes, child = sample_phenotypes(np.random.default_rng(0))
    sampled = model(
        phenotype_kwargs={name: torch.tensor(v).float() for name, v in phenotypes.items()}
    )
    joint_indices = [model.bone_labels.index(RIG[bone][0]) for bone in Bone]
    points = torch.cat(
        [sampled["rest_bone_heads"][:, joint_indices], sampled["rest_vertices"]], 1
    ).numpy()
    mean = points.mean(0)
    left_vectors, singular_values, basis = np.linalg.svd(
        (points - mean).reshape(BODY_COUNT, -1), full_matrices=False
    )

    average = model(phenotype_kwargs=dict.fromkeys(model.phenotype_labels, 0.5))
    joints = dict(zip(model.bone_labels, average["rest_bone_heads"][0].numpy(), strict=True))
    weights = merge_bone_weights(model)
    np.savez_compressed(
        out,
        mean=mean,
        basis=basis[:COMPONENT_COUNT],
        shapes=(left_vectors * singular_values)[:, :COMPONENT_COUNT],
        female=phenotypes["gender"] > 0.5,
        child=child,
        weights=weights,
        straighten=compute_rest_rotations(joints).astype(np.float32),
        **compute_region_uvs(
            average["rest_vertices"][0].numpy(), model.faces.numpy(), weights, joints
        ),
    )


if __name__ == "__main__":
    main(BODY_BANK_PATH)
