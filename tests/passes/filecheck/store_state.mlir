// PASSES: canonicalize-dims,decompose,store-state,dce
// The axis that grows comes first, so the concat becomes an append.
opc.func @main(%past: f32[2,n,4], %new: f32[2,1,4]) -> (present: f32[2,n+1,4]) {
  opc.keep(%past, output=present)
  %present = opc.concat(%past, %new, axis=1)
  opc.return %present
}
// CHECK: opc.func @main(%past: f32[n,2,4], %new: f32[2,1,4]) -> (present: f32[n+1,2,4])
// CHECK-NEXT: opc.keep(%past, output=present, axis=1)
// CHECK-NEXT: %[[ROW:.*]] = opc.transpose(%new, axes=[1, 0, 2])
// CHECK-NEXT: %present = opc.append(%past, %[[ROW]])
