import cv2
import numpy as np
import pytest
from skimage import data

from chromist.models import hub
from chromist.models.archive import ModelArchive
from chromist.segmentation.sam import ARCHIVE_PATH, SamEmbedding


def test_shipped_graphs_match_their_source():
    pytest.importorskip("onnx")
    from chromist.training.segmentation.export import build_archive

    assert build_archive().graphs == ModelArchive.from_file(ARCHIVE_PATH).graphs


def test_masks_match_transformers_implementation():
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    size = 256  # 16 tokens a side, so that the windows of 14 need padding
    config = transformers.Sam2Config()
    config.prompt_encoder_config.image_size = size
    config.vision_config.backbone_feature_sizes = [[size // s] * 2 for s in (4, 8, 16)]
    reference = transformers.Sam2Model(config).eval()
    weights = hub.load_weights(hub.SAM2, reference.state_dict())
    reference.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    image = cv2.resize(data.astronaut(), (size, size)).astype(np.float32) / 255
    xy, is_positive = np.array([[60.0, 180], [110, 60]]), np.array([True, False])
    normalized = (image - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    with torch.inference_mode():
        expected = reference(
            pixel_values=torch.tensor(normalized).float().permute(2, 0, 1)[None],
            input_points=torch.tensor(xy).float()[None, None],
            input_labels=torch.tensor(is_positive).int()[None, None],
        )
    actual = SamEmbedding(image).predict_masks((xy + 0.5) / size, is_positive)
    np.testing.assert_allclose(actual.logits[1:], expected.pred_masks[0, 0], atol=2e-3)
    np.testing.assert_allclose(actual.predicted_iou[1:], expected.iou_scores[0, 0], atol=1e-4)
