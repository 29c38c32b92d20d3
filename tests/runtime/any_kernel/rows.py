import triton
import triton.language as tl


@triton.jit
def row_sums(out, rows, width, factor, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    row = tl.load(rows + tl.program_id(0) * width + columns, columns < width, 0)
    tl.store(out + tl.program_id(0), tl.sum(row) * factor)
