"""The slot of each field that mltool reads, by table. The names are those of TFLite's schema.fbs.

The options of the builtin ops are too many for this, and are in schema.json.
"""


class Model:
    """The root table."""

    VERSION = 0
    OPERATOR_CODES = 1
    SUBGRAPHS = 2
    DESCRIPTION = 3
    BUFFERS = 4
    METADATA = 6
    SIGNATURE_DEFS = 7
    EXTERNAL_BUFFER_GROUPS = 8
    EXTERNAL_BUFFERS = 9


class SubGraph:
    """Its inputs and outputs, like those of its operators, are indices into its tensors."""

    TENSORS = 0
    INPUTS = 1
    OUTPUTS = 2
    OPERATORS = 3
    NAME = 4


class Tensor:
    """A constant or an activation. Only `SHAPE_SIGNATURE` marks free sizes; `SHAPE` has those that it starts with."""

    SHAPE = 0
    TYPE = 1
    BUFFER = 2
    NAME = 3
    QUANTIZATION = 4
    IS_VARIABLE = 5
    SPARSITY = 6
    SHAPE_SIGNATURE = 7
    HAS_RANK = 8
    EXTERNAL_BUFFER = 10


class Operator:
    """A union takes two slots: one for its type, and the next for its table."""

    OPCODE_INDEX = 0
    INPUTS = 1
    OUTPUTS = 2
    BUILTIN_OPTIONS_TYPE = 3
    CUSTOM_OPTIONS = 5
    INTERMEDIATES = 8
    LARGE_CUSTOM_OPTIONS_OFFSET = 9
    LARGE_CUSTOM_OPTIONS_SIZE = 10
    BUILTIN_OPTIONS_2_TYPE = 11
    BUILTIN_OPTIONS_2 = 12


class OperatorCode:
    """Old files have only the deprecated code, which is one byte."""

    DEPRECATED_BUILTIN_CODE = 0
    CUSTOM_CODE = 1
    BUILTIN_CODE = 3


class StableHLOCompositeOptions:
    """Its attributes are a FlexBuffers map."""

    COMPOSITE_ATTRIBUTES = 2


class Buffer:
    """Its bytes are in `DATA` or, if `OFFSET` is above 1, after the FlatBuffer."""

    DATA = 0
    OFFSET = 1
    SIZE = 2


class ExternalBuffer:
    """Bytes in the file of its group."""

    ID = 0
    GROUP = 1
    OFFSET = 2
    LENGTH = 3
    PACKING = 4


class ExternalBufferGroup:
    """A file in the model's folder."""

    NAME = 0


class QuantizationParameters:
    """Details, if there are any, replace the plain scales."""

    SCALE = 2
    ZERO_POINT = 3
    DETAILS_TYPE = 4
    DETAILS = 5
    QUANTIZED_DIMENSION = 6


class BlockwiseQuantization:
    """Its scales and zero points are other tensors. MultiAxisQuantization has the first three slots too."""

    SCALES = 0
    ZERO_POINTS = 1
    BLOCK_SIZE = 2
    BLOCK_SHAPE = 3


class MultiAxisQuantization:
    """Its other slots are those of BlockwiseQuantization."""

    QUANTIZED_DIMENSIONS = 3


class SparsityParameters:
    """`BLOCK_MAP` lists the axes that are cut into blocks. Each adds an axis after the tensor's own."""

    TRAVERSAL_ORDER = 0
    BLOCK_MAP = 1
    DIM_METADATA = 2


class DimensionMetadata:
    """One level of a sparse tensor: dense if its format is 0, and otherwise compressed as in CSR."""

    FORMAT = 0
    DENSE_SIZE = 1
    ARRAY_SEGMENTS_TYPE = 2
    ARRAY_INDICES_TYPE = 4


class SparseIndexVector:
    """Each table of this union has one vector."""

    VALUES = 0


class Metadata:
    """A name for one of the model's buffers."""

    NAME = 0
    BUFFER = 1


class SignatureDef:
    """Its inputs and outputs are TensorMaps."""

    INPUTS = 0
    OUTPUTS = 1
    SIGNATURE_KEY = 2
    SUBGRAPH_INDEX = 4


class TensorMap:
    """A signature's name for a tensor."""

    NAME = 0
    TENSOR_INDEX = 1
