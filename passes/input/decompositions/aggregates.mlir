module attributes {transform.with_named_sequence} {
  transform.named_sequence @linfuse.decompose(%root: !transform.any_op {transform.readonly}) {
    %softmaxes = transform.structured.match ops{["linalg.softmax"]} in %root
      : (!transform.any_op) -> !transform.any_op
    transform.structured.decompose_interface %softmaxes : (!transform.any_op) -> !transform.any_op
    %winograds = transform.structured.match ops{[
      "linalg.winograd_filter_transform",
      "linalg.winograd_input_transform",
      "linalg.winograd_output_transform"
    ]} in %root : (!transform.any_op) -> !transform.any_op
    transform.structured.decompose_winograd_op %winograds : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}
