// PASSES: canonicalize-dims,decompose,select-branches,dce
// Both sides run. The one that is not taken looks up index 0.
// CHECK-NOT: opc.cond
// CHECK: opc.where({{.*}}i64[n]
// CHECK: opc.lookup
// CHECK: opc.exp
// CHECK: opc.where({{.*}}f32[n]
opc.func @main(%p: bool[], %x: f32[n]) {
  %positive = opc.greater(%x, 0)
  %at = opc.cast(%positive, dtype=i64)
  %y = opc.cond(%p) if_true {
    %a = opc.gather(%x, %at)
    opc.return %a
  } if_false {
    %b = opc.exp(%x)
    opc.return %b
  }
  opc.return %y
}
