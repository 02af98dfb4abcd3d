// Broadcasts a tensor of any rank up to 8. In `shape`, -1 keeps a dim of `x`.
opc.func @main(%x: f16[*], %shape: i64[?]) -> (y: f16[*]) {
  %y = opc.expand(%x, shape=%shape, convention=paddle)
  opc.return %y
}
