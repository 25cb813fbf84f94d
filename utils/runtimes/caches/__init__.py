"""Models that can be rewound: the open cache, the stateful one, and the choice between them."""
