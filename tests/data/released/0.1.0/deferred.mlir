builtin.module attributes {opc.version = 1 : i64} {
  opc.func @main(%x: f32[*], %c: bool[]) -> (y: ?[*]) {
    %f = opc.deferred(%x, call="[1, \"onnx\", \"Flatten\", 18, [{\"$operand\": 0}], [[\"axis\", 1]]]") : ?[*]
    %y = opc.deferred(%c, %f, %c, call="[1, \"onnx\", \"waiting node\", 0, [{\"$operand\": 0}, {\"$operand\": 1}], [[\"model\", \"CA46fgpyCgFjEgF5GgF5IgJJZiowCgt0aGVuX2JyYW5jaDIeCg4KAWYSAXAiBFJlbHU6ABIBYWIJCgFwEgQKAggBoAEFKi8KC2Vsc2VfYnJhbmNoMh0KDQoBZhIBcSIDTmVnOgASAWJiCQoBcRIECgIIAaABBToAWgMKAWNaAwoBZkIECgAQEg==\"], [\"condition\", {\"$operand\": 2}]]]", fixing=[%c]) : ?[*]
    opc.return %y
  }
}
