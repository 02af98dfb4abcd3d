// Adds x to itself until the sum reaches 100, at most `most` times.
opc.func @main(%x: f32[n], %most: i64 = 10) {
  %y = opc.while_loop(%x, limit=%most) condition(%a) {
    %sum = opc.sum(%a)
    %is_small = opc.less(%sum, 100)
    opc.return %is_small
  } body(%a) {
    %b = opc.add(%a, %x)
    opc.return %b
  }
  opc.return %y
}
