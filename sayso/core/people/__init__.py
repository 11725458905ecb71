"""Who can act: people, services, accounts from the identity provider, and deputies."""
