// PASSES: canonicalize-dims,decompose-for-core,dce
// The cache is scattered as it lies, with no transpose before or after, and the log gets only its new part.
// CHECK-NOT: opc.transpose(%cache
// CHECK: opc.scatter_rows({{.*}}f32[16,4]
// CHECK-NOT: opc.transpose
// CHECK: opc.overwrite(%log
opc.func @main(%cache: f32[2,8,4], %log: f32[6], %x: f32[3,2,4]) -> (new: f32[2,8,4], longer: f32[6]) {
  opc.keep(%cache, output="new")
  opc.keep(%log, output="longer")
  %at = opc.iota([3])
  %front = opc.transpose(%cache, [1, 0, 2])
  %written = opc.scatter(%front, %x, [%at])
  %new = opc.transpose(%written, [1, 0, 2])
  %total = opc.sum(%x)
  %longer = opc.update_slice(%log, [2], [4], updates=%total)
  opc.return %new, %longer
}
