"""The class names that mean a weld without defects."""

NORMAL_CLASS_NAMES = {
    "normal",
    "good",
    "good weld",
    "ok",
    "sound",
    "sound weld",
    "no defect",
    "正常",
    "良好",
    "合格",
}
