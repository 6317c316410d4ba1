"""The toolkit: styled lines, lists, grids, forms, dialogs and themes. It imports nothing else of the app."""
