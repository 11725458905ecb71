# A Slack app for Sayso, set up for Socket Mode. See channels.md.
# For HTTP, set socket_mode_enabled to false and fill in request_url.
display_information:
  name: Sayso
  description: Approve, reject and answer what your agents ask.
features:
  bot_user:
    display_name: Sayso
    always_online: false
oauth_config:
  scopes:
    bot:
      - chat:write
settings:
  interactivity:
    is_enabled: true
    # request_url: https://sayso.example.com/slack/interactions
  socket_mode_enabled: true
  org_deploy_enabled: false
  token_rotation_enabled: false
