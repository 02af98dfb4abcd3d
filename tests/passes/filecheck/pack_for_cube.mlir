// PASSES: canonicalize-dims,decompose,pack-for-cube,dce
// The depth of 20 is padded to 32, and each block of 16 lies beside the same block of the other columns.
// CHECK: opc.constant({{.*}}f16[2,48]
// CHECK: opc.reshape({{.*}}f16[1,2,3,16]
// CHECK: opc.contract({{.*}}f16[n,3]
// A product that stays on the vector unit keeps its weight.
// CHECK: opc.constant({{.*}}f16[2,2]
opc.func @main(%x: f16[n,20], %y: f16[2,2]) {
  %w = opc.constant([0, 1, 2, 3, 4, 5, 6, 0, 1, 2, 3, 4, 5, 6, 0, 1, 2, 3, 4, 5, 6, 0, 1, 2, 3, 4, 5, 6, 0, 1, 2, 3, 4, 5, 6, 0, 1, 2, 3, 4, 5, 6, 0, 1, 2, 3, 4, 5, 6, 0, 1, 2, 3, 4, 5, 6, 0, 1, 2, 3], dtype=f16, shape=[20, 3])
  %a = opc.matmul(%x, %w)
  %small = opc.constant([[1.0, 2.0], [3.0, 4.0]], dtype=f16)
  %b = opc.matmul(%y, %small)
  opc.return %a, %b
}
